"""Reads XML, in which each element of one name is a record."""

from collections.abc import Sequence
from itertools import count

from ....contract.descriptions import Field
from ....contract.scratch import FILE, RECORD
from ....sql import xml
from ....sql.column_types import SEMI_STRUCTURED
from ....sql.quoting import literal
from .documents import DOCUMENTS, WHOLE_RECORD, DocumentReader
from .left_out import undeclared_names

ELEMENTS = "PISTE_ELEMENTS"

_NO_VALUE = "[$@]|@(xmlns|xsi)(:.*)?"  # among an element's keys


class XmlReader(DocumentReader):
    options = xml.FILE_FORMAT

    def copy_documents(self, paths: Sequence[str]) -> None:
        """Without its outer element a file need not fit one value. That element may be the record, though."""
        self._copy_records(paths, "STRIP_OUTER_ELEMENT = TRUE")
        for file in (self.files[path] for path in paths if self.files[path].fault):
            file.fault = f"{file.fault}; send it whole, in UTF-8, and without entities of its own"
        if rest := self._without_records(paths):
            self._copy_records(rest, "STRIP_OUTER_ELEMENT = FALSE")
            self._refuse_other_content()

    def _refuse_other_content(self) -> None:
        """A file without records is an empty one only if it has no value at all, but on its outermost element."""
        has_text = f"{xml.text('V')} IS NOT NULL AND NOT {xml.has_children('V')}"
        has_attributes = "ARRAY_SIZE(FILTER(OBJECT_KEYS(V), PISTE_KEY -> PISTE_KEY::VARCHAR LIKE '@_%')) > 0"
        for (path,) in self.account.run(
            f"SELECT DISTINCT {FILE} FROM {ELEMENTS} WHERE {FILE} NOT IN (SELECT {FILE} FROM {DOCUMENTS}) "
            f"AND ({has_text} OR DEPTH > 0 AND {has_attributes})"
        ):
            self.files[path].fault = f"it has no element <{self.load.file_format.row}>; give Xml that of its rows"

    def _without_records(self, paths: Sequence[str]) -> list[str]:
        found = {path for (path,) in self.account.run(f"SELECT DISTINCT {FILE} FROM {DOCUMENTS}")}
        return [path for path in paths if path not in found and not self.files[path].fault]

    def _copy_records(self, paths: Sequence[str], option: str) -> None:
        """Goes down a level at a time, and not into a record. WAY keeps the order of the file."""
        self.create(ELEMENTS, ["V VARIANT", "DEPTH NUMBER(9,0)", "WAY VARCHAR"])
        self.copy(ELEMENTS, ["$1", "0", "'/'"], paths, f"{self.options} {option}")
        row = literal(f":{self.load.file_format.row}")  # under any prefix, which is the sender's choice
        is_record = f"ENDSWITH(UPPER(':' || {xml.name_of('V')}), UPPER({row}))"
        for depth in count():
            added = self.account.run(
                f"INSERT INTO {ELEMENTS} SELECT {FILE}, {RECORD}, c.VALUE, {depth + 1}, "
                f"WAY || LPAD(c.INDEX::VARCHAR, 9, '0') "
                f"FROM (SELECT * FROM {ELEMENTS} WHERE DEPTH = {depth} AND NOT {is_record}), "
                f"LATERAL FLATTEN(INPUT => {xml.content('V')}) c WHERE {xml.name_of('c.VALUE')} IS NOT NULL"
            )
            if not any(row[0] for row in added):
                break
        number = f"ROW_NUMBER() OVER (PARTITION BY {FILE} ORDER BY {RECORD}, WAY)"
        self.account.run(f"INSERT INTO {DOCUMENTS} SELECT {FILE}, {number}, V, NULL FROM {ELEMENTS} WHERE {is_record}")

    def value(self, field: Field) -> str:
        return f"COALESCE({', '.join(_value(path, field.type) for path in _paths(field))}, NULL)"

    def is_present(self, field: Field) -> str:
        return " OR ".join(f"{_found(path)} IS NOT NULL" for path in _paths(field))

    def shape(self) -> str:
        faults = {}
        for field, path in ((each, path) for each in self.load.fields for path in _paths(each)):
            for depth, name in enumerate(path[:-1] if field.type == "ARRAY" else path):
                if not name.startswith("@"):
                    repeated = f"ARRAY_SIZE({xml.children(_found(path[:depth]), name)}) > 1"
                    faults[repeated] = f"has <{name}> more than once; declare an array"
            if not (field.type in SEMI_STRUCTURED or _is_attribute(path)):
                faults[xml.has_children(_found(path))] = f"has elements in {field.name_in_file}; declare an object"
        for field in (each for each in self.load.fields if not each.source):
            twice = f"{_found([field.column])} IS NOT NULL AND {_found(['@' + field.column])} IS NOT NULL"
            faults[twice] = f"has {field.column} as an element and as an attribute; say which in fields="
        branches = " ".join(f"WHEN {test} THEN {literal(words)}" for test, words in faults.items())
        return f"CASE {branches} END" if faults else "NULL::VARCHAR"

    def undeclared(self) -> str | None:
        """The other elements and attributes of the record, and of each element that a path leads through."""
        paths = [tuple(path) for field in self.load.fields for path in _paths(field)]
        whole = {tuple(path) for field in self.load.fields if field.type in SEMI_STRUCTURED for path in _paths(field)}
        ways = dict.fromkeys(path[: depth + 1] for path in paths for depth in range(len(path)))
        parents = dict.fromkeys(way[:-1] for way in ways if not any(way[:depth] in whole for depth in range(len(way))))
        names = " UNION ".join(
            f"SELECT DISTINCT PART, {literal('/'.join([*parent, '']))} || k.VALUE::VARCHAR AS NAME "
            f"FROM (SELECT DISTINCT {FILE} AS PART, OBJECT_KEYS({_found(parent)}) AS NAMES FROM {DOCUMENTS}), "
            f"LATERAL FLATTEN(INPUT => NAMES) k WHERE NOT REGEXP_LIKE(k.VALUE::VARCHAR, {literal(_NO_VALUE)})"
            for parent in parents
        )
        return undeclared_names(names, map("/".join, ways)) if names else None


def _paths(field: Field) -> list[list[str]]:
    """Where the value may be, as the names on the way down. A column's own name is an element's or an attribute's."""
    if field.source:
        return [[name for name in field.source.split("/") if name != WHOLE_RECORD]]
    return [[sign + name] for name in filter(None, (field.column, field.former)) for sign in ("", "@")]


def _is_attribute(path: Sequence[str]) -> bool:
    return bool(path) and path[-1].startswith("@")


def _found(path: Sequence[str]) -> str:
    """The first such element, or the attribute's text."""
    if not path:
        return "V"
    parent = _found(path[:-1])
    return xml.attribute(parent, path[-1][1:]) if _is_attribute(path) else f"GET({xml.children(parent, path[-1])}, 0)"


def _value(path: Sequence[str], column_type: str) -> str:
    if _is_attribute(path):
        return f"TO_VARIANT(NULLIF({_found(path)}, ''))"
    if column_type == "ARRAY" and path:
        return f"IFF({_found(path)} IS NULL, NULL, TO_VARIANT({xml.children(_found(path[:-1]), path[-1])}))"
    return _found(path) if column_type in SEMI_STRUCTURED else f"TO_VARIANT({xml.text(_found(path))})"
