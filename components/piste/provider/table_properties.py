"""Reads and alters the comments, NOT NULL, clustering, retention, tags and policies of a table or view that exists.

Only what the program declares, or declared at the last deploy, is looked at. The rest is someone else's.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from functools import cached_property

from piste.provider import policies
from piste.provider.account import Row
from piste.provider.errors import DeployError
from piste.provider.operation import Operation
from piste.specs.marks import marked, split_comment
from piste.specs.properties import lifespan_in, lifespan_refusal, under_new_names
from piste.sql import column_changes
from piste.sql.clustering import ClusteringKey
from piste.sql.column_types import SEMI_STRUCTURED
from piste.sql.quoting import identifier, literal, parse_name, qualified, read_literal
from piste.sql.tables import RETENTION, ColumnProperties, TableProperties, tag_values
from piste.wording import counted

_CONTAINERS = ("SCHEMA", "DATABASE", "ACCOUNT")  # whose tags an object inherits


class LiveProperties:
    """Asks the account only for what is needed, and only once. So make another after changing the columns."""

    def __init__(self, op: Operation, address: str, keyword: str = "TABLE") -> None:
        self._op, self._address, self._keyword, self._path = op, address, keyword, parse_name(address)

    @cached_property
    def row(self) -> Row:
        """Its row in SHOW, which is empty if it does not exist."""
        return next(iter(self._op.account.find("VIEWS" if "VIEW" in self._keyword else "TABLES", self._path)), {})

    @cached_property
    def columns(self) -> dict[str, Row]:
        """The rows of SHOW COLUMNS, as if no change of type were under way."""
        rows = {row["column_name"]: row for row in self._op.account.find("COLUMNS", self._path)}
        holders = column_changes.own_types({name: name for name in rows})
        return {name: rows[holder] for name, holder in holders.items()}

    @cached_property
    def key(self) -> ClusteringKey:
        key = ClusteringKey(self._address, self.row)
        key.is_suspended |= self._op.is_clone
        return key

    def everything(self) -> TableProperties:
        """All that it has, whoever put it there, but for the tags, which only a warehouse can list."""
        columns = {name: self._column(name, with_tags=False) for name in self.columns}
        return TableProperties(
            cluster_by=self.key.parts,
            transient=lifespan_in(self.row) == "transient",
            retention=self._retention,
            columns={name: column for name, column in columns.items() if column},
        )

    def cloned(self) -> TableProperties:
        """Stands for the last declaration of a table that has none in state.

        A clone has its original's NOT NULL, which would fail the runs of a program that no longer declares it.
        """
        names = self.columns if self._op.is_clone else ()
        required = (name for name in names if self._column(name, with_tags=False).not_null)
        return TableProperties(columns=dict.fromkeys(required, ColumnProperties(not_null=True)))

    def seen(self, declared: TableProperties) -> TableProperties:
        """`declared` with the values that the account has. What a run is yet to make counts as right."""
        if declared == TableProperties() or not self.row:
            return declared
        declared = policies.refreshed(self._op, self._keyword, self._address, declared)
        columns = {name: self._seen_column(name, column) for name, column in declared.columns.items()}
        is_clustered_so = not declared.cluster_by or self.key.equals(declared.cluster_by)
        return replace(
            declared,
            comment=declared.comment and split_comment(self.row["comment"])[0],
            cluster_by=declared.cluster_by if is_clustered_so else self.key.parts,
            retention=None if declared.retention is None else self._retention,
            tags={tag: self._tags[tag] for tag in declared.tags if tag in self._tags},
            columns={name: column for name, column in columns.items() if column},
        )

    def refuse_conflicts(self, new: TableProperties, formers: Mapping[str, str]) -> None:
        """Refuses what the table cannot be given. `formers` has the name that each renamed column had."""
        if new == TableProperties() or not self.row:
            return
        if new.transient and lifespan_in(self.row) != "transient":
            raise DeployError(lifespan_refusal(self._address, transient=True))
        for name in (name for name, column in new.columns.items() if column.not_null):
            row = self.columns.get(name) or self.columns.get(formers.get(name, name))
            if obstacle := self._obstacle_to_not_null(row, new.of(name)):
                raise DeployError(f"column {identifier(name)} of {self._address} cannot be NOT NULL: {obstacle}")

    def new_defaults(self, old: TableProperties, new: TableProperties, formers: Mapping[str, str]) -> set[str]:
        """The columns that have another default than they are to have."""
        changed = set()
        for name in {*old.columns, *new.columns}:
            if old.of(name).default or new.of(name).default:
                row = self.columns.get(name) or self.columns.get(formers.get(name, name))
                if row and _constant(row["default"]) != _constant(new.of(name).default):
                    changed.add(name)
        return changed

    def alterations(self, old: TableProperties, new: TableProperties, kept: Collection[str] = ()) -> Iterator[str]:
        """All but its own comment, its key and the defaults. A column in `kept` only ceases to be NOT NULL."""
        yield from policies.plan_policies(self._op, self._keyword, self._address, old, new)
        yield from self._beside_policies(old, new, kept)

    def handing_over(self, old: TableProperties, new: TableProperties) -> Iterator[str]:
        """Takes away what only its former declaration had. No review has told of a policy's going, so those stay."""
        comment, mark = split_comment(self.row["comment"])
        yield from self._beside_policies(under_new_names(old, mark.renamed_columns if mark else {}), new, ())
        if old.cluster_by and not new.cluster_by:
            yield from self.key.becoming([])
        if comment and comment == old.comment and not new.comment:
            yield f"ALTER TABLE {self._address} SET COMMENT = {literal(marked('', mark))}"

    def _beside_policies(self, old: TableProperties, new: TableProperties, kept: Collection[str]) -> Iterator[str]:
        alter = f"ALTER {self._keyword} {self._address}"
        if (old.retention, new.retention) != (None, None) and new.retention != self._retention:
            yield (
                f"{alter} UNSET {RETENTION}" if new.retention is None else f"{alter} SET {RETENTION} = {new.retention}"
            )
        if old.tags or new.tags:
            yield from _tagging(alter, self._tags, old.tags, new.tags)
        for name in (name for name in old.columns | new.columns if name in self.columns):
            was, column = old.of(name), f"{alter} ALTER COLUMN {identifier(name)}"
            now = replace(was, not_null=False) if name in kept else new.of(name)
            live = self._column(name, with_tags=bool(was.tags or now.tags))
            if (was.not_null or now.not_null) and live.not_null != now.not_null:
                yield f"{column} {'SET' if now.not_null else 'DROP'} NOT NULL"
            if (was.comment or now.comment) and live.comment != now.comment:
                yield f"{column} COMMENT {literal(now.comment)}" if now.comment else f"{column} UNSET COMMENT"
            yield from _tagging(column, live.tags, was.tags, now.tags)

    def _column(self, name: str, with_tags: bool) -> ColumnProperties:
        row = self.columns[name]
        return ColumnProperties(
            comment=row["comment"] or "",
            not_null=not json.loads(row["data_type"])["nullable"],
            default=row["default"] or "",
            tags=self._column_tags.get(row["column_name"], {}) if with_tags else {},
        )

    def _seen_column(self, name: str, declared: ColumnProperties) -> ColumnProperties:
        if name not in self.columns:
            return declared
        live = self._column(name, with_tags=bool(declared.tags))
        is_same_default = not declared.default or _constant(live.default) == _constant(declared.default)
        return replace(
            declared,
            comment=declared.comment and live.comment,
            not_null=declared.not_null and live.not_null,
            default=declared.default if is_same_default else live.default,
            tags={tag: live.tags[tag] for tag in declared.tags if tag in live.tags},
        )

    def _obstacle_to_not_null(self, row: Row | None, declared: ColumnProperties) -> str | None:
        described = json.loads(row["data_type"]) if row else {}
        if (row and not described["nullable"]) or (not row and declared.default):
            return None
        filled = f"COUNT({identifier(row['column_name'])})" if row else "0"
        [found] = self._op.account.query(f"SELECT COUNT(*) AS N, {filled} AS FILLED FROM {self._address}")
        if not found["N"]:
            return None
        if not row:
            return (
                f"it is new, and the table has {counted(found['N'], 'row')}. "
                "Give it a type and a default=, or leave out not_null=True until every row has a value"
            )
        if described["type"] in SEMI_STRUCTURED:
            return f"Snowflake allows that for {described['type']} only in an empty table. Use expect=NotNull() instead"
        if nulls := found["N"] - found["FILLED"]:
            return f"it is NULL in {counted(nulls, 'row')}. Fill or delete those, or leave out not_null=True"
        return None

    @cached_property
    def _retention(self) -> int | None:
        """The table's own. SHOW TABLES does not tell that from one that it inherits."""
        rows = self._op.account.query(f"SHOW PARAMETERS LIKE '{RETENTION}' IN TABLE {self._address}")
        return next((int(row["value"]) for row in rows if row["level"] == "TABLE"), None)

    @cached_property
    def _tags(self) -> dict[str, str]:
        rows = self._references("TAG_REFERENCES")
        return {_tag(row): row["TAG_VALUE"] for row in rows if row["LEVEL"] not in _CONTAINERS}

    @cached_property
    def _column_tags(self) -> dict[str, dict[str, str]]:
        tags: dict[str, dict[str, str]] = {}
        for row in self._references("TAG_REFERENCES_ALL_COLUMNS"):
            if row["LEVEL"] == "COLUMN":
                tags.setdefault(row["COLUMN_NAME"], {})[_tag(row)] = row["TAG_VALUE"]
        return tags

    def _references(self, function: str) -> list[Row]:
        name = qualified(self._path[0], "INFORMATION_SCHEMA", function)
        return self._op.account.query(f"SELECT * FROM TABLE({name}({literal(self._address)}, 'table'))")


def hand_over(op: Operation, address: str, old: TableProperties) -> None:
    """For a table that goes on under another resource, as when its transform gains or loses column types."""
    if old == TableProperties() or op.program.tables.get(address, old) == old:
        return
    op.account.changed(path := parse_name(address))
    live = LiveProperties(op, address)
    if live.row and op.is_ours(split_comment(live.row["comment"])[1]):
        op.account.run([*live.handing_over(old, op.program.tables[address])])
        op.account.changed(path)


def require_tags(op: Operation, subject: str, properties: TableProperties) -> None:
    """Refuses a tag that is missing or does not take its value, before a run or a later statement would fail on it."""
    for tags in (properties.tags, *(column.tags for column in properties.columns.values())):
        for tag, value in tags.items():
            if not (rows := op.account.find("TAGS", parse_name(tag))):
                raise DeployError(
                    f"{subject} has the tag {tag}, which does not exist or is hidden from the role {op.account.role}. "
                    f"Create it, and have an administrator run: GRANT APPLY ON TAG {tag} TO ROLE {op.account.role}"
                )
            if (allowed := json.loads(rows[0]["allowed_values"] or "[]")) and value not in allowed:
                raise DeployError(f"{subject} gives the tag {tag} the value {value!r}; use one of {allowed}")


def _tagging(alter: str, live: Mapping[str, str], old: Mapping[str, str], new: Mapping[str, str]) -> Iterator[str]:
    """A tag may bring a mask, so the new ones are set before the old ones go."""
    if due := {tag: value for tag, value in new.items() if live.get(tag) != value}:
        yield f"{alter} SET TAG {tag_values(due)}"
    if gone := [tag for tag in old if tag in live and tag not in new]:
        yield f"{alter} UNSET TAG {', '.join(gone)}"


def _tag(reference: Row) -> str:
    return qualified(reference["TAG_DATABASE"], reference["TAG_SCHEMA"], reference["TAG_NAME"])


def _constant(sql: str | None) -> object:
    """A default in a form that is equal however Snowflake spells it."""
    if not sql or sql.upper() == "NULL":
        return None
    try:
        return ("text", read_literal(sql)) if sql.startswith("'") else Decimal(sql)
    except (InvalidOperation, ValueError):
        return sql.upper()
