"""Writes docs/reference.md from the code."""

import inspect
import re

from tests.release import public
from tests.support.paths import ROOT

PAGE = ROOT / "docs" / "reference.md"
HEAD = """\
# Reference

Every command and public name, with its arguments and defaults. One changes only with
[an upgrade step](contributing.md#compatibility). `make snapshot` writes this page from the code.
"""
# A title, the pages that explain it, and how the names of the modules that define its names begin.
SECTIONS = [
    ("Pipelines and steps", "pipelines loads transforms", "resources.pipelines declare.pipelines.table_steps "
     "declare.pipelines.steps declare.pipelines.query_steps declare.pipelines.changes declare.pipelines.pipeline "
     "declare.pipelines.retention declare.columns declare.errors"),
    ("Conditions", "pipelines", "declare.pipelines.conditions"),
    ("Triggers", "triggers", "declare.pipelines.triggers declare.pipelines.on_change"),
    ("Notifications", "monitoring", "declare.pipelines.notifications"),
    ("File formats and arrival", "loads files", "declare.pipelines.formats declare.pipelines.preloads "
     "declare.pipelines.deliveries"),
    ("Writes and expectations", "writes", "declare.pipelines.writes declare.pipelines.expectations"),
    ("Environments", "environments", "resources.platform declare.platform"),
    ("Datasets", "datasets replication", "resources.datasets declare.datasets"),
    ("Resources", "resources", "resources."),
    ("Queries", "queries", "client.queries client.errors"),
]  # fmt: skip
MODULE_PAGES = {
    "piste.client": "operating transactions",
    "piste.client.dry_run": "operating",
    "piste.testing": "testing",
    "piste.importers.dbt": "dbt",
    "piste.importers.graph": "importers",
    "piste.importers.sql_files": "importers",
    "piste.importers.starlake": "starlake",
    "piste.importers.vaultspeed": "vaultspeed",
    "piste.dynamodb": "replication",
    "piste.connection": "connecting",
    "piste.local.account": "local-account",
}


def text():
    parts = [
        HEAD,
        "## Commands\n",
        "Each takes `--help`. " + see("cli operating reviews graphs"),
        command_table(),
        "## piste\n",
    ]
    left = public.public_names("piste")
    for title, pages, modules in SECTIONS:
        names = [
            name for module in modules.split() for name in left if name.value.__module__.startswith(f"piste.{module}")
        ]
        names = list({name.path: name for name in names}.values())
        left = [name for name in left if name not in names]
        parts += [f"### {title}\n", see(pages), entries(names)]
    assert not left, f"SECTIONS has no place for {left[0].path}"
    for module in list(public.MODULES)[1:]:
        parts += [f"## {module}\n", see(MODULE_PAGES[module]), entries(public.public_names(module))]
    return "\n".join(parts)


def see(pages):
    titles = {page: PAGE.with_name(f"{page}.md").read_text("utf-8").partition("\n")[0][2:] for page in pages.split()}
    return f"See {', '.join(f'[{title}]({page}.md)' for page, title in titles.items())}.\n"


def command_table():
    rows = ["| Command | Does | Options |", "|---|---|---|"]
    for path, command in public.commands().items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [f"`{option_usage(each)}`" for each in command.params if each not in arguments]
        words = ((each.metavar or each.name.upper()).strip("[]") for each in arguments)
        usage = " ".join(
            [path, *(word if each.required else f"[{word}]" for each, word in zip(arguments, words, strict=True))]
        )
        rows.append(f"| `{usage}` | {first_sentence(command.help).removesuffix('.')} | {', '.join(options)} |")
    return "\n".join(rows) + "\n"


def option_usage(option):
    value = "\\|".join(public.choices_of(option)) or option.metavar or option.name.upper()
    return " / ".join((*option.opts, *option.secondary_opts)) + ("" if option.is_flag else f" {value}")


def entries(names):
    return "".join(
        f"- {entry(name)}\n" + "".join(f"  - {entry(each)}\n" for each in name.members if each.value) for name in names
    )


def entry(name):
    call = "" if name.parameters is None else f"({', '.join(arguments_of(name.parameters))})"
    # A dataclass without a docstring has its signature for one, and a result's is only a note on its attributes.
    doc = name.value.__doc__ if callable(name.value) and name.short not in public.RESULTS.split() else None
    summary = first_sentence(doc) if doc and not doc.startswith(f"{name.short}(") else ""
    attributes = ", ".join(f"`{member.short}`" for member in name.members if not member.value)
    said = " ".join(filter(None, [summary, attributes and f"It has {attributes}."]))
    return f"`{name.short}{call}`{said and ': '}{said}"


def arguments_of(parameters):
    """Of those that go by keyword, the required ones come first."""
    starred = False
    for each in sorted(parameters, key=lambda p: (p.kind, p.kind is p.KEYWORD_ONLY and p.default is not p.empty)):
        if each.kind is each.KEYWORD_ONLY and not starred:
            yield "*"
        starred |= each.kind >= each.VAR_POSITIONAL
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        yield f"{stars}{each.name}" + ("" if each.default is each.empty else f"={public.default_of(each)}")


def first_sentence(doc):
    return re.split(r"(?<=\.) (?=[A-Z`])", " ".join(inspect.cleandoc(doc).partition("\n\n")[0].split()))[0]
