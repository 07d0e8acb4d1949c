"""What is inside a struct or an array: when it makes its row bad, and what is stored for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from piste.importers.starlake.privacy import hidden, is_sql, privacy_of, refuse_privacy
from piste.importers.starlake.settings import Settings
from piste.importers.starlake.types import Types
from piste.sql import xml
from piste.sql.column_types import parse_type
from piste.sql.quoting import literal


class XmlNames(NamedTuple):
    """How Starlake's names stand for an element's attributes, and for its own text."""

    prefix: str
    value_tag: str

    def path(self, name: str) -> str:
        """As `fields=` has it."""
        if name == self.value_tag:
            return "$"
        return f"@{name.removeprefix(self.prefix)}" if self.prefix and name.startswith(self.prefix) else name


@dataclass(frozen=True)
class Nested:
    """Each method takes an attribute, and the SQL for its value: in XML an element, or an array of them."""

    types: Types
    names: XmlNames | None
    algorithms: Settings  # the application's own, for `privacy`

    def faults(self, attribute: Settings, value: str, depth: int = 0) -> Iterator[str]:
        """Conditions of which none is true in a good row."""
        if not attribute.flag("array"):
            yield from self._faults_of_one(attribute, value, self._text(value), depth)
            return
        if not self.names and self.is_rebuilt(attribute):
            yield f"{self._text(value)} IS NOT NULL AND NOT IS_ARRAY({value}::VARIANT)"
        if inner := " OR ".join(self._faults_of_one(attribute, item := _item(depth), self._text(item), depth + 1)):
            yield f"ARRAY_SIZE(FILTER(AS_ARRAY({value}::VARIANT), {item} -> {inner})) > 0"

    def _faults_of_one(self, attribute: Settings, value: str, text: str, depth: int) -> Iterator[str]:
        if pattern := self.types.of(attribute).pattern:
            yield f"NOT {matches(text, pattern)}"
        if self.names and (typed := self._typed(attribute, text)) != text:
            yield f"{text} IS NOT NULL AND {typed} IS NULL"
        is_there = f"{value if self.names else text} IS NOT NULL"
        if not self.names and attribute.has("attributes") and self.is_rebuilt(attribute):
            yield f"{is_there} AND NOT IS_OBJECT({value}::VARIANT)"
        for member in attribute.children("attributes"):
            inner, own_text = self._member(value, member)
            is_whole = member.flag("array") or member.has("attributes")
            if member.flag("required"):
                found = own_text or (inner if self.names and is_whole else self._text(inner))
                yield f"{is_there} AND {found} IS NULL"
            if own_text:
                yield from self._faults_of_one(member, inner, own_text, depth)
                continue
            if self.names and not member.flag("array"):
                yield f"ARRAY_SIZE({xml.children(value, member.text('name'))}) > 1"
            yield from self.faults(member, inner, depth)

    def is_rebuilt(self, attribute: Settings) -> bool:
        return bool(self.names or privacy_of(attribute)) or any(map(self.is_rebuilt, attribute.children("attributes")))

    def stored(self, attribute: Settings, value: str, depth: int = 0) -> str:
        """As JSON. An object that is rebuilt has only the declared members, so no other spelling escapes `privacy`."""
        if not self.is_rebuilt(attribute):
            return value
        if attribute.flag("array"):
            one = self._one_stored(attribute, _item(depth), depth + 1)
            return f"TRANSFORM(AS_ARRAY({value}::VARIANT), {_item(depth)} -> {one})"
        return self._one_stored(attribute, value, depth)

    def _one_stored(self, attribute: Settings, value: str, depth: int) -> str:
        pairs = []
        for member in attribute.children("attributes"):
            inner, own_text = self._member(value, member)
            converted = self._leaf(member, own_text) if own_text else self.stored(member, inner, depth)
            pairs.append(f"{literal(member.text('name'))}, {converted}")
        if pairs:
            refuse_privacy(attribute, "give it to the attributes inside")
            return f"IFF(IS_OBJECT({value}::VARIANT), OBJECT_CONSTRUCT({', '.join(pairs)}), NULL)"
        is_variant = parse_type(self.types.of(attribute).column).base == "VARIANT"
        return value if is_variant and not privacy_of(attribute) else self._leaf(attribute, self._text(value))

    def _leaf(self, attribute: Settings, text: str) -> str:
        if is_sql(privacy_of(attribute)):
            refuse_privacy(attribute, "inside a struct or an array, name an algorithm")
        elif sql := hidden(attribute, text, self.types.of(attribute).column, self.algorithms):
            return sql
        return self._typed(attribute, text)

    def _member(self, value: str, member: Settings) -> tuple[str, str]:
        """Its value, and its text if in XML it is no element of its own."""
        name = member.required("name")
        if not self.names:
            return f"GET_IGNORE_CASE({value}, {literal(name)})", ""
        if (path := self.names.path(name)) != name:
            return value, xml.text(value) if path == "$" else f"NULLIF({xml.attribute(value, path[1:])}, '')"
        found = xml.children(value, name)
        return f"IFF(ARRAY_SIZE({found}) = 0, NULL, {found})" if member.flag("array") else f"GET({found}, 0)", ""

    def _text(self, value: str) -> str:
        return xml.text(value) if self.names else f"NULLIF({value}::VARCHAR, '')"

    def _typed(self, attribute: Settings, text: str) -> str:
        """NULL where it does not fit. JSON has no dates, so those stay text."""
        kind = parse_type(self.types.of(attribute).column)
        if kind.base == "NUMBER":
            exact = matches(text, f"[+-]?[0-9]*([.][0-9]{{0,{kind.scale}}}0*)?")
            return f"IFF({exact}, TRY_TO_NUMBER({text}, {kind.size}, {kind.scale}), NULL)"
        return {"FLOAT": f"TRY_TO_DOUBLE({text})", "BOOLEAN": f"TRY_TO_BOOLEAN({text})"}.get(kind.base, text)


def matches(text: str, pattern: str) -> str:
    """As in Starlake, a dot also matches a line break."""
    return f"REGEXP_LIKE({text}, {literal(pattern)}, 's')"


def _item(depth: int) -> str:
    return f"piste_item_{depth}"
