"""Stages and their named file formats, with their options as SQL and as Snowflake reports them."""

import json
import re
from collections.abc import Mapping
from typing import Any

from piste.provider.account import Row
from piste.provider.kinds.base import Live, ObjectKind
from piste.provider.kinds.data import DataKind
from piste.provider.operation import Operation
from piste.specs.losses import Harm, Loss
from piste.specs.marks import Mark, marked, split_comment
from piste.specs.options import COPY_DEFAULTS, FORMAT_DEFAULTS, KEYWORD_OPTIONS, Options, OptionValue, spelled
from piste.specs.storage import FileFormatSpec, StageSpec
from piste.sql.flags import is_true
from piste.sql.quoting import identifier, literal, literals, stage_path

_ESCAPE = re.compile(r"\\([0-7]{3})|(?:\\x|^0x)([0-9A-Fa-f]{2})|\\([ntr\\\"'])")
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}


class StageKind(DataKind[StageSpec]):
    spec = StageSpec
    keyword = "STAGE"
    holds = "files"

    def read(self, op: Operation, like: StageSpec) -> Live[StageSpec] | None:
        for row in op.account.find("STAGES", like.path):
            comment, mark = split_comment(row["comment"])
            described = op.account.query(f"DESCRIBE STAGE {like.address}")
            copying = _properties(described, "STAGE_COPY_OPTIONS")
            integration = row.get("storage_integration")
            follows_events = is_true(_properties(described, "DIRECTORY").get("AUTO_REFRESH"))
            switched_off = None if like.auto_refresh is None else False
            spec = like.replace(
                url=row["url"] or None,
                storage_integration=identifier(integration) if integration else None,
                directory=row["directory_enabled"] == "Y",
                auto_refresh=True if follows_events and row["url"] else switched_off,
                file_format=_observed_format(_properties(described, "STAGE_FILE_FORMAT"), like),
                copy_options=observed(copying, like.copy_options, COPY_DEFAULTS),
                comment=comment,
            )
            return Live(spec, mark)
        return None

    def respelled(self, old: StageSpec, new: StageSpec) -> StageSpec:
        same_format = _with_defaults(old.file_format) == _with_defaults(new.file_format)
        if new.auto_refresh is None or not (old.auto_refresh or new.auto_refresh):
            old = old.replace(auto_refresh=new.auto_refresh, notification_integration=None)
        return old.replace(
            file_format=new.file_format if same_format else old.file_format,
            copy_options=respelled(old.copy_options, new.copy_options, COPY_DEFAULTS),
        )

    def losses(self, old: StageSpec, new: StageSpec) -> list[Loss]:
        if new.url and not old.url:
            return [Loss.of(Harm.STAGE_REPLACED, new.allow_data_loss, stage=old.name)]
        return []

    def loses_grants(self, live: Live[StageSpec], new: StageSpec) -> bool:
        return _must_replace(live.spec, new)

    def plan(self, live: Live[StageSpec] | None, new: StageSpec, mark: Mark) -> list[str]:
        old = live.spec if live else None
        comment = f"COMMENT = {literal(marked(new.comment, mark))}"
        if old is None or _must_replace(old, new):
            blank = StageSpec(database=new.database, name=new.name)
            verb = "CREATE OR REPLACE" if old else "CREATE"
            return [" ".join([f"{verb} STAGE {new.address}", *_clauses(blank, new), comment])]
        clauses = _clauses(old, new)
        if live and (old.comment, live.mark) != (new.comment, mark):
            clauses.append(comment)
        return [f"ALTER STAGE {new.address} SET {clause}" for clause in clauses]

    def contents(self, op: Operation, live: Live[StageSpec]) -> str | None:
        # Dropping an external stage leaves its files where they are.
        holds_files = not live.spec.url and op.account.has_rows(f"LIST {stage_path(live.spec.address)}")
        return "files" if holds_files else None


def _must_replace(old: StageSpec, new: StageSpec) -> bool:
    """ALTER STAGE can change none of these."""
    if bool(old.url) != bool(new.url) or (old.storage_integration and not new.storage_integration):
        return True
    return (old.auto_refresh, old.notification_integration) != (new.auto_refresh, new.notification_integration)


def _clauses(old: StageSpec, new: StageSpec) -> list[str]:
    """The stage's settings as SQL. An option that is no longer declared is set to its default."""
    clauses = []
    if (old.url, old.storage_integration) != (new.url, new.storage_integration):
        integration = f" STORAGE_INTEGRATION = {new.storage_integration}" if new.storage_integration else ""
        clauses.append(f"URL = {literal(new.url)}{integration}")
    if old.directory != new.directory:
        settings = f"ENABLE = {literal(new.directory)}"
        if new.auto_refresh:
            settings += " AUTO_REFRESH = TRUE"
        if new.notification_integration:
            settings += f" NOTIFICATION_INTEGRATION = {literal(new.notification_integration)}"
        clauses.append(f"DIRECTORY = ({settings})")
    if old.file_format != new.file_format:
        if isinstance(new.file_format, str):
            clauses.append(f"FILE_FORMAT = (FORMAT_NAME = {literal(new.file_format)})")
        else:
            inline = new.file_format or {"TYPE": "CSV"}
            before = old.file_format if isinstance(old.file_format, dict) else {}
            resets = {name: value for name, value in FORMAT_DEFAULTS[str(inline["TYPE"])].items() if name in before}
            clauses.append(f"FILE_FORMAT = ({options_sql(resets | inline)})")
    if old.copy_options != new.copy_options:
        resets = {name: COPY_DEFAULTS[name] for name in old.copy_options}
        clauses.append(f"COPY_OPTIONS = ({options_sql(resets | new.copy_options)})")
    return clauses


def _properties(described: list[Row], parent: str) -> dict[str, str]:
    rows = (row for row in described if row["parent_property"] == parent)
    return {row["property"]: unescaped(row["property_value"] or "") for row in rows}


def _observed_format(reported: dict[str, str], like: StageSpec) -> str | Options | None:
    if name := reported.get("FORMAT_NAME"):
        return like.reference(name)
    kind = reported.get("TYPE", "CSV").upper()
    declared = like.file_format if isinstance(like.file_format, dict) else {}
    inline = {"TYPE": kind, **observed(reported, declared, FORMAT_DEFAULTS.get(kind, {}))}
    return None if inline == {"TYPE": "CSV"} else inline


def _with_defaults(file_format: str | Options | None) -> str | Options:
    if isinstance(file_format, str):
        return file_format
    inline = file_format or {"TYPE": "CSV"}
    return FORMAT_DEFAULTS.get(str(inline["TYPE"]), {}) | inline


class FileFormatKind(ObjectKind[FileFormatSpec]):
    spec = FileFormatSpec
    keyword = "FILE FORMAT"

    def read(self, op: Operation, like: FileFormatSpec) -> Live[FileFormatSpec] | None:
        for row in op.account.find("FILE FORMATS", like.path):
            comment, mark = split_comment(row["comment"])
            kind = row["type"].upper()
            found = observed(json.loads(row["format_options"]), like.options, FORMAT_DEFAULTS.get(kind, {}))
            return Live(like.replace(type=kind, options=found, comment=comment), mark)
        return None

    def respelled(self, old: FileFormatSpec, new: FileFormatSpec) -> FileFormatSpec:
        same = respelled(old.options, new.options, FORMAT_DEFAULTS.get(new.type, {}))
        return old.replace(options=same, adopt=new.adopt)

    def loses_grants(self, live: Live[FileFormatSpec], new: FileFormatSpec) -> bool:
        return live.spec.type != new.type

    def plan(self, live: Live[FileFormatSpec] | None, new: FileFormatSpec, mark: Mark) -> list[str]:
        if live and (live.spec, live.mark) == (new, mark):
            return []
        # OR ALTER keeps grants and resets what is left out, but cannot change the type.
        verb = "CREATE" if live is None else "CREATE OR ALTER" if live.spec.type == new.type else "CREATE OR REPLACE"
        settings = options_sql({"TYPE": new.type, **new.options})
        return [f"{verb} FILE FORMAT {new.address} {settings} COMMENT = {literal(marked(new.comment, mark))}"]


def options_sql(options: Mapping[str, OptionValue]) -> str:
    """The options as SQL. TYPE goes first, since it decides which options may follow."""
    return " ".join(f"{name} = {_sql(name, options[name])}" for name in sorted(options, key=lambda n: (n != "TYPE", n)))


def observed(reported: Mapping[str, Any], declared: Options, defaults: Options) -> Options:
    """The options in force, as a user would declare them: no defaults but those in `declared`, and in its spelling."""
    options = {name: value for name, value in declared.items() if name in defaults and name not in reported}
    for name in defaults.keys() & reported.keys():
        value = _typed(name, reported[name], defaults[name])
        if name in declared and _same(value, declared[name]):
            options[name] = declared[name]
        elif not _same(value, defaults[name]) and (name, value) != ("NULL_IF", ("\\N",)):
            options[name] = value
    return options


def respelled(old: Options, new: Options, defaults: Options) -> Options:
    """`old` spelled as `new` is, since spelling out a default is no change."""
    return new if defaults | old == defaults | new else old


def unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        octal, hexadecimal, letter = match.groups()
        return _CONTROLS.get(letter, letter) if letter else chr(int(octal, 8) if octal else int(hexadecimal, 16))

    return _ESCAPE.sub(character, text)


def _sql(name: str, value: OptionValue) -> str:
    if isinstance(value, tuple):
        return f"({literals(value)})"
    if (name, value) == ("SIZE_LIMIT", 0):
        return "NULL"
    is_keyword = name in (*KEYWORD_OPTIONS, "TYPE") or value in ("NONE", "AUTO")
    return value if is_keyword and isinstance(value, str) and re.fullmatch(r"\w+", value) else literal(value)


def _typed(name: str, value: Any, default: OptionValue) -> OptionValue:
    """An option's value in its own type. SHOW FILE FORMATS gives JSON values, and DESCRIBE STAGE gives text."""
    if isinstance(default, bool):
        return is_true(value)
    if isinstance(default, int):
        return int(value or 0)
    if isinstance(default, tuple):
        listed = value if isinstance(value, list) else (value or "[]")[1:-1].split(", ")
        return () if value in ("[]", "", None) else tuple(listed)
    return spelled(name, value) if value else default


def _same(reported: OptionValue, declared: OptionValue) -> bool:
    if isinstance(reported, tuple) and isinstance(declared, tuple):
        return _same(", ".join(reported), ", ".join(declared))
    if isinstance(reported, str) and isinstance(declared, str):
        return reported == unescaped(declared) or reported == declared
    return reported == declared
