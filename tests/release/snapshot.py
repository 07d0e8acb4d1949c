"""The public surface, one fact to a line. `make snapshot` writes it, and docs/reference.md.

Lines that begin with a sign are breaks since the last release, and each needs an upgrade step in the changelog.
"""

import re
import sys
from pathlib import Path

from piste.provider.lifecycle import KINDS
from piste.provider.server import package_schema
from tests.release import public, reference
from tests.release.children import children
from tests.support.paths import ROOT

SNAPSHOT = Path(__file__).with_name("snapshot.txt")
CHANGELOG = ROOT / "CHANGELOG.md"
REQUIRED = " required"
BREAK_SIGNS = ("- ", "+ ")
NEEDS_A_STEP = (
    "These would break users, and no upgrade step in CHANGELOG.md names them. "
    "See Compatibility in docs/contributing.md."
)


def facts():
    """A fact is its owner, or `owner :: detail`."""
    names = (name for module in public.MODULES for name in public.public_names(module))
    return {
        *(fact for name in names for fact in of_name(name)),
        *(fact for path, command in public.commands().items() for fact in of_command(path, command)),
        *of_schema(package_schema(kind.spec for kind in KINDS)),
        *(f"{parent_type} {parent} :: child {name} {type_}" for parent_type, parent, type_, name in children()),
    }


def of_name(name):
    yield name.path
    for place, parameter in enumerate(name.parameters or (), 1):
        owner = f"{name.path} :: "
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield owner + ("*" if parameter.kind is parameter.VAR_POSITIONAL else "**")
            continue
        has_default = parameter.default is not parameter.empty
        yield f"{owner}{parameter.name}{f' = {public.default_of(parameter)}' if has_default else REQUIRED}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{owner}{parameter.name} is argument {place}"
    for member in name.members:
        yield from of_name(member)
    for base in getattr(name.value, "__mro__", ())[1:-1]:
        if issubclass(base, Exception) and base.__module__.startswith(("piste.", "builtins")):
            yield f"{name.path} :: is a {base.__name__}"


def of_command(path, command):
    yield path
    for place, parameter in enumerate(command.params, 1):
        is_option = parameter.param_type_name == "option"
        default = REQUIRED if parameter.required else f" = {getattr(parameter.default, 'value', parameter.default)}"
        for word in (*parameter.opts, *parameter.secondary_opts) if is_option else [f"argument {place}"]:
            yield f"{path} :: {word}{'...' * (parameter.multiple or parameter.nargs == -1)}{default}"
            yield from (f"{path} :: {word} takes {choice}" for choice in public.choices_of(parameter))


def of_schema(schema):
    yield from (f"piste:config :: {name}" for name in schema["config"]["variables"])
    for token, described in (schema["resources"] | schema["types"]).items():
        yield token
        inputs = described.get("inputProperties", described["properties"])
        required = described.get("requiredInputs", described["required"])
        for name, kind in described["properties"].items():
            role = REQUIRED if name in required else "" if name in inputs else " output"
            yield f"{token} :: {name}: {type_of(kind)}{role}"


def type_of(kind):
    inner = kind.get("items") or kind.get("additionalProperties")
    return f"{kind['type']} of {type_of(inner)}" if inner else kind.get("type") or kind["$ref"].rpartition("/")[2]


def breaks(promised, present):
    """What is gone or changed, and what old callers would now have to pass."""
    demands = (fact for fact in present - promised if fact.endswith(REQUIRED) and fact.split(" :: ")[0] in promised)
    optional = {fact.partition(" = ")[0] for fact in present}
    gone = (fact for fact in promised - present if not (fact.endswith(REQUIRED) and fact[: -len(REQUIRED)] in optional))
    return [*(f"- {fact}" for fact in sorted(gone)), *(f"+ {fact}" for fact in sorted(demands))]


def unexplained(found, changelog):
    """The breaks that no upgrade step names. None excuses a lost child, which would replace an object in a stack."""
    steps = [" ".join(re.findall(r"`([^`]+)`", step)) for step in upgrade_steps(changelog)]
    gone = [fact[2:] for fact in found if fact.startswith("- ") and " :: " not in fact]

    def is_named(fact):
        owner, _, detail = fact[2:].partition(" :: ")
        if detail.startswith("child "):
            return False
        # A step that names a class or a command covers all that went with it.
        outermost = min((each for each in gone if re.match(rf"{re.escape(each)}($|[. ])", owner)), key=len, default="")
        names = names_in(outermost, "") if outermost else names_in(owner, detail)
        return any(all(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", step) for name in names) for step in steps)

    return [fact for fact in found if not is_named(fact)]


def names_in(owner, detail):
    """What an upgrade step must write as code: the owner's short name, and that of the argument, option or key."""
    short = "piste" if owner == "piste:config" else re.split("[.:]", owner)[-1]
    named = re.match(r"(?!argument \d|is a )[\w-]+", detail)
    return [short, named[0]] if named else [short]


def upgrade_steps(changelog):
    """The items under "Upgrade steps" in the section "Unreleased"."""
    unreleased = changelog.partition("\n## Unreleased\n")[2].partition("\n## ")[0]
    return unreleased.partition("### Upgrade steps\n")[2].partition("\n### ")[0].split("\n- ")


def promises():
    return {line for line in SNAPSHOT.read_text().splitlines() if not line.startswith(BREAK_SIGNS)}


def breaks_since_release(present):
    """Those that the snapshot has recorded and that still hold, and new ones."""
    lines = SNAPSHOT.read_text().splitlines()
    still_gone = {line for line in lines if line.startswith("- ") and line[2:] not in present}
    still_demanded = {line for line in lines if line.startswith("+ ") and line[2:] in present}
    return sorted({*still_gone, *still_demanded, *breaks(promises(), present)})


def main():
    present = facts()
    found = breaks_since_release(present)
    if missing := unexplained(found, CHANGELOG.read_text("utf-8")):
        sys.exit("\n".join([NEEDS_A_STEP, *missing]))
    SNAPSHOT.write_text("".join(f"{line}\n" for line in [*found, *sorted(present)]))
    reference.PAGE.write_text(reference.text(), encoding="utf-8")


if __name__ == "__main__":
    main()
