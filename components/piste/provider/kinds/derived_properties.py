"""Alters the properties of the tables and views that runs have made. A run gives those that it makes their own."""

from piste.provider import policies
from piste.provider.account import Path
from piste.provider.deploys.users import writer_of
from piste.provider.errors import StatementFailed
from piste.provider.operation import Operation
from piste.provider.table_properties import LiveProperties, require_tags
from piste.specs.derived_tables import DerivedTable, DerivedTablesSpec, DerivedView
from piste.specs.marks import Mark, marked, split_comment
from piste.specs.properties import formers_in, lifespan_in, under_new_names, unless_declared
from piste.sql.clustering import ClusteringKey
from piste.sql.quoting import identifier, literal, parse_name
from piste.sql.tables import TableProperties

_UNKNOWN_COLUMN = 904  # Snowflake's error code


class DerivedProperties:
    """One deploy's changes. It is made before the first of them, and refuses what cannot be done."""

    def __init__(
        self, op: Operation, new: DerivedTablesSpec, old: DerivedTablesSpec | None, formers: dict[str, str]
    ) -> None:
        """`formers` has the address of each table that may be yet to be renamed."""
        self._op, self._new, self._old = op, new, old
        self._was: dict[str, TableProperties] = {}
        self._keys: dict[str, ClusteringKey] = {}
        self._renamed: dict[str, list[str]] = {}
        before, views = (old.by_address, old.views_by_address) if old else ({}, {})
        for address, table in new.by_address.items():
            earlier = before.get(address) or before.get(formers.get(address, address))
            had = earlier.properties if earlier else LiveProperties(op, address).cloned()
            was = self._was[address] = under_new_names(had, table.renamed_columns)
            if was == table.properties == TableProperties():
                continue
            require_tags(op, f"table {address}", table.properties)
            policies.refuse_unfit_for_runs(op, address, "TABLE", table.properties)
            live = LiveProperties(op, address)
            if not live.row and address in formers:
                live = LiveProperties(op, formers[address])
            live.refuse_conflicts(table.properties, renames := formers_in(table.renamed_columns))
            if live.row and (was.cluster_by or table.properties.cluster_by):
                self._keys[address], self._renamed[address] = live.key, [*renames.values()]
        for address, view in new.views_by_address.items():
            require_tags(op, f"{view.keyword.lower()} {address}", view.properties)
            policies.refuse_unfit_for_runs(op, address, view.keyword, view.properties)
            self._was[address] = views[address].properties if address in views else TableProperties()

    @property
    def with_other_policies(self) -> list[Path]:
        """No run that knows their former policies may make or change these, whether they exist yet or not."""
        every: dict[str, DerivedTable | DerivedView] = {**self._new.by_address, **self._new.views_by_address}
        differing = (name for name, each in every.items() if policies.differ(self._was[name], each.properties))
        return list(map(parse_name, differing)) if self._old else []

    def freeing(self, address: str) -> list[str]:
        """The statements that let its columns be renamed."""
        return self._keys[address].freeing(self._renamed[address]) if address in self._keys else []

    def apply(self) -> None:
        """Comes after the tables have been claimed and renamed."""
        for address, table in self._new.by_address.items():
            was = self._was[address]
            kept = [name for name in was.columns if table.columns and identifier(name) not in table.columns]
            if (live := self._alter("TABLE", address, was, table.properties, kept)) and address in self._keys:
                live.key.is_suspended |= self._keys[address].is_suspended
                self._cluster(address, live.key.becoming(table.properties.cluster_by))
        for address, view in self._new.views_by_address.items():
            self._alter(view.keyword, address, self._was[address], view.properties, [])

    def _alter(
        self, keyword: str, address: str, was: TableProperties, now: TableProperties, kept: list[str]
    ) -> LiveProperties | None:
        op, live = self._op, LiveProperties(self._op, address, keyword)
        if was == now == TableProperties() or not live.row:
            return None
        comment, mark = split_comment(live.row["comment"])
        if not op.is_ours(mark or writer_of(op.account, parse_name(address))):
            return None
        statements = [*live.alterations(was, now, kept)]
        if (was.comment or now.comment) and (comment != now.comment or not mark):
            text = marked(now.comment, mark or Mark(op.mark.stack))
            statements.append(f"ALTER {keyword} {address} SET COMMENT = {literal(text)}")
        op.account.changed(parse_name(address))
        op.account.run(statements)
        return live

    def _cluster(self, address: str, statements: list[str]) -> None:
        try:
            self._op.account.run(statements)
        except StatementFailed as error:
            if error.code != _UNKNOWN_COLUMN:
                raise
            self._op.warn(f"{address} lacks a column of its cluster_by=, so the run that adds the column sets the key")


def refreshed(op: Operation, old: DerivedTablesSpec) -> DerivedTablesSpec:
    tables = {}
    for name, table in old.tables.items():
        live = LiveProperties(op, old.reference(name))
        found = unless_declared(lifespan_in(live.row), table.properties)
        tables[name] = table.replace(properties=live.seen(table.properties), found=found)
    views = old.views and {
        name: view.replace(properties=LiveProperties(op, old.reference(name), view.keyword).seen(view.properties))
        for name, view in old.views.items()
    }
    return old.replace(tables=tables, views=views)
