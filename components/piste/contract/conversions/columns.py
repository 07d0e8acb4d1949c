"""Gives a table's column another type, for a deploy and for a transform's run alike.

Values are converted by a load's rules. The column gets the properties that are declared. Of others it keeps its
comment and its tags, and in a widening its default and NOT NULL.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...sql import column_changes
from ...sql.column_types import is_declarable, parse_type
from ...sql.policies import MASKING, ROW_ACCESS, argument_types, arguments_in, policy_in, references
from ...sql.quoting import identifier, literal, parse_name, qualified
from ...sql.tables import ColumnProperties
from ...wording import counted
from .. import scratch
from ..descriptions import FileFormat
from ..policy_probes import hidden_by, hides_rows
from ..policy_sources import shown_on
from .query import convert_query

Query = Callable[[str], Sequence[Any]]

_NAMED_VALUES = 5
_VALUE_LENGTH = 40
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_MOMENT = "YYYY-MM-DD HH24:MI:SS.FF9"
# A cast to text may drop digits, or follow the account's formats. {0} is the column.
_AS_TEXT = {
    "FLOAT": "IFF(TRY_TO_DOUBLE({0}::VARCHAR) <> {0}, TO_JSON({0}::VARIANT), {0}::VARCHAR)",
    "DATE": "TO_CHAR({0}, 'YYYY-MM-DD')",
    "TIME": "TO_CHAR({0}, 'HH24:MI:SS.FF9')",
    "TIMESTAMP_NTZ": f"TO_CHAR({{0}}, '{_MOMENT}')",
    "TIMESTAMP_LTZ": f"TO_CHAR(CONVERT_TIMEZONE('UTC', {{0}}), '{_MOMENT}TZH:TZM')",
    "TIMESTAMP_TZ": f"TO_CHAR({{0}}, '{_MOMENT}TZH:TZM')",
    "BINARY": "HEX_ENCODE({0})",
    **dict.fromkeys(("OBJECT", "MAP"), "TO_JSON({0}::OBJECT)"),
    **dict.fromkeys(("ARRAY", "VECTOR"), "TO_JSON({0}::ARRAY)"),
}


class Protected(Exception):
    """A policy or a default stands in the way of copying a column."""


@dataclass(frozen=True)
class Retyping:
    """The change of one column's type.

    `holder` is the column that has the values now, which differs from `name` after an attempt was cut short.
    """

    table: str  # with its database
    name: str
    holder: str
    old: str
    new: str
    lossy: bool
    date_order: str | None = None
    decimal: str | None = None
    declared: ColumnProperties = field(default_factory=ColumnProperties)
    drops_default: bool = False
    has_row_access: bool = False  # whether the table is declared with a row access policy

    def statements(self, query: Query) -> list[str]:
        """Reads what the column has, and changes nothing. Raises Protected."""
        [described] = (row for row in query(f"DESCRIBE TABLE {self.table}") if row["name"] == self.holder)
        function = f"{self._functions}.TAG_REFERENCES_ALL_COLUMNS({literal(self.table)}, 'table')"
        tags = [row for row in query(f"SELECT * FROM TABLE({function})") if row["COLUMN_NAME"] == self.holder]
        self._refuse_policies(query, described["policy name"], has_tags=bool(tags))
        own = {
            qualified(row["TAG_DATABASE"], row["TAG_SCHEMA"], row["TAG_NAME"]): row["TAG_VALUE"]
            for row in tags
            if row["LEVEL"] == "COLUMN"
        }
        if self.declared.not_null and (misfits := self.misfits(query)):
            raise Protected(f"{misfits}, but it is NOT NULL. Correct them, or leave out not_null=True")
        keeps_default = not (self.lossy or self.drops_default)
        properties = replace(
            self.declared,
            comment=self.declared.comment or described["comment"] or "",
            tags=own | self.declared.tags,
            default=self.declared.default or (self._default(described["default"]) if keeps_default else ""),
            not_null=described["null?"] == "N" and (self.declared.not_null or not self.lossy),
        )
        return column_changes.rewrite(self.table, self.name, self.new, self._fill, properties)

    def misfits(self, query: Query) -> str | None:
        """Counts and names the values that will become NULL."""
        if not self._goes_through_text:
            return None
        value, text = f"LEFT(s.{scratch.RECORD}, {_VALUE_LENGTH})", self._text(f"t.{identifier(self.holder)}")
        found = query(
            f"SELECT {value} AS MISFIT, SUM(COUNT(*)) OVER () AS N FROM {self.table} t "
            f"JOIN ({self._converted(self.holder)}) s ON {text} = s.{scratch.RECORD} "
            f"WHERE s.{scratch.BAD} IS NOT NULL GROUP BY {value} ORDER BY 1 LIMIT {_NAMED_VALUES}"
        )
        if not found:
            return None
        return (
            f"{self.new} does not hold {counted(int(found[0]['N']), 'value')} of column {identifier(self.name)} in "
            f"{self.table}, such as {', '.join(repr(row['MISFIT']) for row in found)}; those become NULL"
        )

    @property
    def _functions(self) -> str:
        return qualified(parse_name(self.table)[0], "INFORMATION_SCHEMA")

    @property
    def _goes_through_text(self) -> bool:
        is_cast = self.new == "VARIANT" and is_declarable(self.old) and not self.old.startswith("VARCHAR")
        return self.lossy and is_declarable(self.new) and not is_cast

    def _default(self, default: str | None) -> str:
        """Snowflake gives an added column only a constant of its own type."""
        if not default or default.upper() == "NULL":
            return ""
        if _NUMBER.fullmatch(default) and self.new.startswith(("NUMBER", "FLOAT")):
            return default
        column = identifier(self.name)
        raise Protected(
            f"column {column} of {self.table} was left as it is, since a copy as {self.new} would lose its default, "
            f"{default}. Declare it as {self.old}, or run ALTER TABLE {self.table} ALTER COLUMN {column} DROP DEFAULT"
        )

    def _refuse_policies(self, query: Query, mask: str | None, *, has_tags: bool) -> None:
        """A copy is made only under declared policies, through which the role sees every value."""
        column, declared = f"column {identifier(self.name)} of {self.table}", self.declared
        bearing = {mask: MASKING} if mask else {}
        unplanned = [mask] if mask and not (declared.mask or declared.safe) else []
        for row in self._references(query, has_tags=has_tags):
            policy = policy_in(row)
            is_condition = row["POLICY_KIND"] == "MASKING_POLICY" and self._is_condition_of(query, row)
            if is_condition or self.holder in arguments_in(row):
                raise Protected(
                    f"{column} was left as it is, since the policy {policy} is given it. Declare it as {self.old}, "
                    "or first give that policy another column"
                )
            if row["POLICY_KIND"] == "ROW_ACCESS_POLICY":
                bearing[policy] = ROW_ACCESS
                unplanned += [] if self.has_row_access else [policy]
            elif row["REF_COLUMN_NAME"] == self.holder and not mask:  # one that a tag brings
                unplanned.append(policy)
        if has_tags and not unplanned and self._is_in_doubt(query):
            raise Protected(
                f"{column} was left as it is, since this role cannot tell whether a tag masks it. Declare it as "
                f"{self.old}, or have an administrator grant the role APPLY MASKING POLICY on the account"
            )
        if unplanned:
            raise Protected(
                f"{column} is under the policy {unplanned[0]}, and was left as it is: a copy as {self.new} could hold "
                f"masked values, or show the real ones. Declare it as {self.old}, or declare its mask= and row_access="
            )
        kind = self.new.partition("(")[0]
        if declared.mask and (taken := argument_types(query, declared.mask, MASKING)[0]) != kind:
            raise Protected(f"{column} was left as it is, since its mask takes {taken}; give it one for {kind}")
        for policy, keyword in bearing.items():
            if problem := hidden_by(query, parse_name(self.table)[:2], policy, keyword):
                raise Protected(f"{column} was left as it is, since {problem}")
        if ROW_ACCESS in bearing.values() and hides_rows(query, self.table):
            raise Protected(f"{column} was left as it is, since a policy hides rows; let this role see all of them")

    def _is_in_doubt(self, query: Query) -> bool:
        shown = shown_on(query, parse_name(self.table))
        return bool(shown and self.holder in shown.in_doubt)

    def _is_condition_of(self, query: Query, mask: Any) -> bool:
        shown = shown_on(query, parse_name(self.table))
        return bool(shown and self.holder in shown.conditions.get(mask["REF_COLUMN_NAME"], ()))

    def _references(self, query: Query, *, has_tags: bool) -> Sequence[Any]:
        """DESCRIBE shows no policy that a tag brings, or that hides rows."""
        try:
            return references(query, self.table)
        except Exception:
            if has_tags:
                raise
            return []

    def _fill(self, source: str, target: str) -> list[str]:
        old, update = identifier(source), f"UPDATE {self.table} t SET {identifier(target)} ="
        if not is_declarable(self.new):  # only an empty column is given such a type
            return [f"{update} NULL"]
        if not self._goes_through_text:
            return [f"{update} TO_VARIANT({old})" if self.new == "VARIANT" else f"{update} {old}::{self.new}"]
        text = self._text(f"t.{old}")
        # The join finds no row for a NULL, which would be left with the default.
        nulls = [f"{update} NULL WHERE {old} IS NULL"] if self.declared.default else []
        return [f"{update} s.CONVERTED FROM ({self._converted(source)}) s WHERE {text} = s.{scratch.RECORD}", *nulls]

    def _converted(self, column: str) -> str:
        """Each distinct value as a record of a file. Its text also stands for its number."""
        text = self._text(identifier(column))
        fields = (
            f"SELECT DISTINCT '' AS {scratch.FILE}, {text} AS {scratch.RECORD}, NULL::VARCHAR AS {scratch.SHAPE}, "
            f"{text} AS {scratch.field(1)} FROM {self.table}"
        )
        spelling = FileFormat(type="csv")
        if self.old.startswith("VARCHAR"):
            spelling = FileFormat(type="csv", date_order=self.date_order, decimal=self.decimal)
        return convert_query(fields, {"CONVERTED": parse_type(self.new)}, spelling)

    def _text(self, column: str) -> str:
        return _AS_TEXT.get(self.old.partition("(")[0].upper(), "{0}::VARCHAR").format(column)
