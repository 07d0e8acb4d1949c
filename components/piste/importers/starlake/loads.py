"""The domains and tables in `load/`, each with its files' pattern and format."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from piste.declare.expressions import check_expression
from piste.declare.pipelines.deliveries import ByName, EachFile, Grouping
from piste.declare.pipelines.formats import Csv, FixedWidth, Format, Json, Parquet, Xml, snowflake_encoding
from piste.declare.pipelines.table_steps import Load
from piste.declare.pipelines.writes import DeleteInsert, Write
from piste.importers.names import sql_name
from piste.importers.starlake.attributes import Columns, columns_of, spelled_out
from piste.importers.starlake.nested import Nested, XmlNames
from piste.importers.starlake.project import Project
from piste.importers.starlake.settings import Settings
from piste.importers.starlake.types import Types
from piste.importers.starlake.writing import WRITE_KEYS, step_arguments
from piste.sql.column_types import parse_type

_LISTS = ("tables", "schemas")
MAX_PATTERNS = 100
MAX_LENGTH = 1_000

_PIECE = re.compile(
    r"""(?: \( (?:\?:|\?P?<\w+>)? (?P<group>[^()]*) \) | (?P<one> \[[^\]]+\] | \\. | [^(){}\[*+?|\\] ) )
        (?P<times> [*+?] | \{\d{1,3}(?:,\d*)?\} )? \??""",
    re.VERBOSE,
)
_WITHOUT_EXTENSION = r"^(.+?)(?:\.[^./]*)?$"
_CLASSES = {".": "?", r"\d": "[0-9]", r"\w": "[a-z0-9_]"}
# Piste tells these layouts of JSON apart by itself.
_JSON = ("JSON", "JSON_FLAT", "JSON_ARRAY", "ARRAY_JSON", "SIMPLE_JSON")


def loads(project: Project) -> Iterator[tuple[str, Load]]:
    """Each load with its file. In Starlake each domain has a folder, which tells apart tables with one pattern."""
    found = list(_in_domains(project))
    folders = defaultdict(set)
    for _, folder, load in found:
        for pattern in load.files:
            folders[pattern.lower()].add(folder)
    for file, folder, load in found:
        if any(len(folders[pattern.lower()]) > 1 for pattern in load.files):
            load = replace(load, files=[f"{above}{folder}/{each}" for each in load.files for above in ("", "*/")])
        yield file, load


def _in_domains(project: Project) -> Iterator[tuple[str, str, Load]]:
    """Each load with its file, and the name of the folder in which its domain's files arrive."""
    types = Types(project)
    for folder, config, files in project.domains("load"):
        domain = project.settings(config, "load")
        name = domain.text("name") or folder
        tables = [table for key in _LISTS for table in domain.children(key)]
        for file in files:
            tables += _tables_in(file, project)
        wanted = [table for table in tables if project.wants(name, table.required("name"))]
        for table in wanted:
            if load := _load(table, domain, name, types, project):
                directory = project.templates.fill_known(str(domain.child("metadata").entry("directory").value))
                last = re.search(r"/([\w.-]+)/?$", directory)
                yield table.file, last[1] if last else name, load
        if wanted:
            _check_directory(domain)
            domain.close("comment tags")


def _tables_in(file: str, project: Project) -> list[Settings]:
    before = len(project.problems)
    top = project.settings(file)
    if len(project.problems) > before:
        return []
    if not (tables := [table for key in ("table", "schema", *_LISTS) for table in top.children(key)]):
        top.wrong("table", "is missing; put the table's settings under it")
    top.close()
    return tables


def _load(table: Settings, domain: Settings, domain_name: str, types: Types, project: Project) -> Load | None:
    place = domain.text("database"), domain.text("rename") or domain_name
    name = sql_name(*filter(None, place), table.text("rename") or table.text("name") or "table")
    metadata = table.child("metadata").over(domain.child("metadata"), *WRITE_KEYS)
    files = _files(table)
    if not table.has("attributes"):
        table.required("attributes")
    names = _xml_names(metadata)
    columns = columns_of(table, Nested(types, names, project.privacy), project)
    if names and [kind.column.upper() for kind in columns.types.values()] == ["VARIANT"]:
        columns.fields = dict.fromkeys(columns.read, "$")  # as Starlake loads XML into Snowflake
    file_format = format_of(metadata, columns, project.empty_is_null)
    shared = step_arguments(table, metadata, name, project)
    delivery, where = _delivery(metadata, shared["write"], project), _filter(table, columns)
    project.note_streams(table, name)
    preload = project.schedules.note(name, metadata, "load", domain_name)
    _close(table, metadata)
    named = not isinstance(file_format, FixedWidth) and getattr(file_format, "header", True)
    if files and columns.declared:
        with table.at():
            return Load(
                name,
                files=files,
                delivery=delivery,
                format=file_format,
                columns=columns.declared,
                fields=columns.fields if named else {},
                optional=[column for column, read in columns.read.items() if named and not read.flag("required")],
                rules=columns.rules,
                where=where,
                rewrite=columns.rewrite,
                unstored={each: columns.types[each].column for each in columns.read if each not in columns.declared},
                computed={column: sql for column, sql in columns.computed.items() if column in columns.declared},
                file_column=columns.file_column,
                tolerate=project.tolerate,
                preload=preload,
                **shared,
            )
    elif columns.ignored and not columns.declared:
        table.wrong("attributes", "are all ignored; load at least one")
    return None


def _delivery(metadata: Settings, write: Write, project: Project) -> Grouping | None:
    if not (ack := project.ack(metadata)):
        return EachFile() if isinstance(write, DeleteInsert) and not project.grouped else None
    if project.grouped and write.replaces_rows:
        metadata.unsupported("ack", "says when one file is whole, and grouped files replace rows together; drop one")
    return ByName(_WITHOUT_EXTENSION, marker=f"*.{ack}")


def _filter(table: Settings, columns: Columns) -> str | None:
    """It sees the values that are stored."""
    if table.follows("filter"):
        with table.at("filter"):
            sql = spelled_out(table.text("filter"), columns.rewrite | columns.computed, columns)
            check_expression("it", sql, columns.read, queries=False)
            return sql
    return None


def _xml_names(metadata: Settings) -> XmlNames | None:
    if metadata.text("format").upper() != "XML":
        metadata.refuse(options="Piste passes no options to the reader; set the load's format= with adjust=")
        return None
    options = metadata.child("options")
    names = XmlNames(options.text("attributePrefix", "_"), options.text("valueTag", "_VALUE"))
    if not options.flag("ignoreSurroundingSpaces", True):
        options.unsupported("ignoreSurroundingSpaces", "is false, and Piste trims an element's text")
    options.close("rowTag rootTag")
    return names


def _files(table: Settings) -> list[str]:
    if not (pattern := table.required("pattern")):
        return []
    files, exact = globs(pattern)
    if not exact:
        table.unsupported(
            "pattern",
            f"is {pattern!r:.80}, and Piste's nearest, {files[0]!r:.80}, also takes other files; use .* for any text",
        )
    return files


def _close(table: Settings, metadata: Settings) -> None:
    if metadata.text("mode", "FILE").upper() != "FILE":
        metadata.unsupported("mode", "Piste loads files; use FILE")
    _check_directory(metadata)
    metadata.close("loader multiline array withHeader separator quote escape emptyIsNull")
    table.close("tags sample patternSample primaryKey")


def _check_directory(holder: Settings) -> None:
    if "://" in str(holder.entry("directory").value).removeprefix("file://"):
        holder.unsupported("directory", "Piste reads a bucket through a stage; give the load stage= with adjust=")


def globs(pattern: str) -> tuple[list[str], bool]:
    r"""A table's regular expression as patterns for `files=`, and whether they match no more than it does.

    >>> globs(r"orders_\d{2}.*.(csv|txt)")
    (['orders_[0-9][0-9]*.csv', 'orders_[0-9][0-9]*.txt'], True)
    """
    pattern = re.sub(r"\\Q(.*?)\\E", lambda quoted: re.escape(quoted[1]), pattern)
    text = pattern.removeprefix("(?i)").removeprefix("^").removesuffix("$")
    # The dot before an extension is nearly always left unescaped, and meant as a dot.
    text = re.sub(r"(?<!\\)\.(?=[A-Za-z]\w*$|\([\w|?:]+\)$)", r"\\.", text)
    start = re.match(r"(?:[\w-](?![*?{]))*", "" if "|" in re.sub(r"\(.*\)", "", text) else text)
    wider = [f"{start[0] if start else ''}*"], False
    if len(text) > MAX_LENGTH:
        return wider
    choices: list[list[str]] = []
    exact, position, count = True, 0, 1
    while position < len(text):
        if not (piece := _PIECE.match(text, position)):
            return wider
        position, one, times = piece.end(), piece["one"], piece["times"] or "{1}"
        if one is None:
            if times not in ("{1}", "?"):
                return wider
            inner = [globs(option) for option in piece["group"].split("|")]
            exact &= all(is_exact for _, is_exact in inner)
            choices.append([glob for found, _ in inner for glob in found] + [""] * (times == "?"))
        elif (glob := _glob(one)) is None:
            return wider
        elif times == "?":
            choices.append([glob, ""])
        else:
            least, comma, most = {"*": "0,", "+": "1,"}.get(times, times[1:-1]).partition(",")
            exact &= not comma or (one == "." and not most)
            choices.append([glob * int(least) + ("*" if comma else "")])
        if (count := count * len(choices[-1])) > MAX_PATTERNS:
            return wider
    return list(dict.fromkeys(map("".join, itertools.product(*choices)))), exact


def _glob(one: str) -> str | None:
    if one in _CLASSES:
        return _CLASSES[one]
    if one.startswith("["):
        listed = re.sub(r"\\([._])", r"\1", one.replace(r"\d", "0-9").replace(r"\w", "a-z0-9_"))
        return None if "\\" in listed else listed.replace("[^", "[!")
    if one.startswith("\\") and one[1].isalnum():
        return None
    return f"[{one[-1]}]" if one[-1] in "*?[" else one[-1]


def format_of(metadata: Settings, columns: Columns, empty_is_null: bool) -> Format:
    kind = metadata.text("format", "DSV").upper()
    kind = "POSITION" if kind == "FIXED" else kind
    encoding = metadata.text("encoding", "UTF-8")
    with metadata.at("encoding"):
        if snowflake_encoding(encoding) != "UTF8" and kind in (*_JSON, "XML"):
            metadata.unsupported("encoding", f"is {encoding!r}, and Piste reads {kind} as UTF-8; convert the files")
    empty_is_null = metadata.flag("emptyIsNull", empty_is_null)
    if kind in ("DSV", "POSITION", "XML") and not empty_is_null:
        metadata.unsupported("emptyIsNull", "is false, and Piste loads an empty field as NULL; use COALESCE later")
    common: dict[str, Any] = _value_options(metadata, columns) | {"empty_is_null": empty_is_null}
    trim = _trim(columns, possible=kind in ("DSV", "POSITION", "XML"))
    with metadata.at():
        if kind == "DSV":
            return _csv(metadata, columns, encoding=encoding, trim=trim, **common)
        if kind == "XML":
            return Xml(metadata.child("options").required("rowTag") or "row", **common)
        if kind == "POSITION":
            places = {column: _place(attribute) for column, attribute in columns.read.items()}
            length = max((last for _, last in [*places.values(), *map(_place, columns.ignored)]), default=None)
            return FixedWidth(positions=places, length=length, encoding=encoding, trim=trim, **common)
    if kind not in (*_JSON, "PARQUET", "DSV", "POSITION", "XML"):
        metadata.wrong("format", f"is {kind!r}; Piste reads DSV, POSITION, JSON, XML and PARQUET, so convert the files")
    return Parquet(**common) if kind == "PARQUET" else Json(**common)


def _csv(metadata: Settings, columns: Columns, **options: Any) -> Csv:
    header = metadata.flag("withHeader", True)
    for attribute in columns.ignored if not header else ():
        attribute.wrong("ignore", "needs a header, since fields are otherwise read in order; load the column")
    quote: Any = metadata.text("quote", '"') or None
    escape = metadata.text("escape", "\\") or None
    separator = metadata.text("separator", ";").replace("\\t", "\t")
    if len(separator) != 1:
        metadata.wrong("separator", f"is {separator!r}, and Piste splits fields at one character; convert the files")
        separator = ","
    return Csv(header=header, separator=separator, quote=quote, escape=None if escape == quote else escape, **options)


def _place(attribute: Settings) -> tuple[int, int]:
    position = attribute.child("position")
    first, last = position.number("first"), position.number("last")
    if first is None or last is None:
        attribute.wrong("position", "needs first and last, from 0, since the format is POSITION")
        return 1, 1
    return first + 1, last + 1


def _value_options(metadata: Settings, columns: Columns) -> dict[str, Any]:
    """Starlake sets these for each type, and Piste for a whole file."""
    kinds = [columns.types[column] for column in columns.read]
    orders = {kind.date_order for kind in kinds if kind.date_order}
    fractions = (kind for kind in kinds if (found := parse_type(kind.column)).scale or found.base == "FLOAT")
    marks = {kind.decimal or "." for kind in fractions}
    for what, used in (("dates with the day first and with the month first", orders), ("both , and .", marks)):
        if len(used) > 1:
            metadata.wrong("format", f"the attributes' types have {what} in one file; load some as text")
    return {
        "date_order": min(orders, default=None),
        "decimal": "," if "," in marks else None,
        "nulls": [word] if (word := metadata.text("nullValue")) else [],
    }


def _trim(columns: Columns, possible: bool) -> bool:
    """Piste trims all of a file's fields or none. That matters only for text."""
    sides = [
        (attribute, attribute.choice("trim", ("NONE", "LEFT", "RIGHT", "BOTH"), "NONE"))
        for column, attribute in columns.read.items()
        if parse_type(columns.types[column].column).base == "VARCHAR"
    ]
    if possible and all(side == "BOTH" for _, side in sides):
        return bool(sides)
    for attribute, side in sides:
        if side != "NONE":
            attribute.unsupported("trim", f"is {side}; Piste trims DSV and POSITION files, if all text has trim: BOTH")
    return False
