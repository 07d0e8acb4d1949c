"""Reads, creates and alters the tables whose columns are declared."""

import json
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace

from piste.contract.conversions.columns import Protected, Retyping
from piste.provider import policies
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.kinds.base import Live
from piste.provider.kinds.data import DataKind
from piste.provider.kinds.step_dynamic_tables import drop_dynamic
from piste.provider.kinds.step_views import removing_view
from piste.provider.operation import Operation
from piste.provider.table_properties import LiveProperties, hand_over, require_tags
from piste.specs.columns import carried_renames, due_renames, keeps_values, own_name, stored, widens_in_place
from piste.specs.losses import Harm, Loss, refusal
from piste.specs.marks import Mark, marked, split_comment
from piste.specs.properties import (
    covers,
    formers_in,
    lifespan_in,
    refuse_new_lifespan,
    under_new_names,
    unless_declared,
)
from piste.specs.storage import TableSpec
from piste.sql import column_changes
from piste.sql.clustering import ClusteringKey
from piste.sql.quoting import identifier, parse_name, qualified
from piste.sql.tables import TRACKING, TableDefinition, TableProperties
from piste.wording import counted


class TableKind(DataKind[TableSpec]):
    spec = TableSpec
    keyword = "TABLE"
    holds = "rows"

    def deploy(self, op: Operation, new: TableSpec, old: TableSpec | None) -> str:
        """A step's dynamic table makes way. By its mark, it would be taken for a table that a transform has made."""
        if not old or old.path != new.path:
            drop_dynamic(op, new.address)
        return super().deploy(op, new, old)

    def read(self, op: Operation, like: TableSpec) -> Live[TableSpec] | None:
        for row in op.account.find("TABLES", like.path):
            comment, mark = split_comment(row["comment"])
            rows = op.account.find("COLUMNS", like.path)
            columns = {identifier(column["column_name"]): _type(column["data_type"]) for column in rows}
            tracked = like.change_tracking and row["change_tracking"] == "ON"
            found = like.replace(
                columns=columns, column_order=tuple(columns), kept_columns={}, comment=comment, change_tracking=tracked
            )
            return Live(found.replace(found=unless_declared(lifespan_in(row), like.properties)), mark)
        return None

    def respelled(self, old: TableSpec, new: TableSpec) -> TableSpec:
        """Snowflake cannot reorder columns, and the others only say how to make a change."""
        return old.replace(
            column_order=new.column_order,
            renamed_columns=new.renamed_columns,
            date_order=new.date_order,
            decimal=new.decimal,
            found=new.found,
        )

    def for_preview(self, old: TableSpec, new: TableSpec, status: str) -> TableSpec:
        """What an import has found is no change, whether it is declared or not."""
        saved = super().for_preview(old, new, status).replace(imported=new.imported)
        is_as_found = old.properties == TableProperties() and covers(old.imported, new.properties)
        return saved.replace(properties=new.properties) if is_as_found else saved

    def adopt(self, op: Operation, identity: str) -> Live[TableSpec] | None:
        live = super().adopt(op, identity)
        return live and replace(
            live, spec=live.spec.replace(imported=LiveProperties(op, live.spec.address).everything())
        )

    def refuse_impossible(self, old: TableSpec, new: TableSpec) -> None:
        refuse_new_lifespan(new.name, old.properties, old.found, new.properties)

    def losses(self, old: TableSpec, new: TableSpec) -> list[Loss]:
        wanted, consent = new.held, new.allow_data_loss
        return [
            Loss.of(Harm.COLUMN_CONVERTED, consent, column=name, old=kind, new=wanted[name], table=new.name)
            if name in wanted
            else Loss.of(Harm.COLUMN_DROPPED, consent, column=name, table=new.name)
            for name, kind in new.renaming(old.held).items()
            if name not in wanted or not keeps_values(kind, wanted[name])
        ]

    def summary(self, old: TableSpec, new: TableSpec) -> list[str]:
        renames = due_renames(new.renamed_columns, old.held)
        return (
            [f"renames the column {former} to {name}" for former, name in renames.items()]
            + [
                f"keeps the column {name} as {kind}, which holds every {new.columns[name]}"
                if name in new.columns
                else f"keeps the column {name} and its values, though it is no longer declared"
                for name, kind in new.kept_columns.items()
                if name not in old.kept_columns
            ]
            + [
                f"writes the column {identifier(name)} again, to change its default"
                for name in new.changed_defaults(old)
            ]
        )

    def refresh(self, op: Operation, old: TableSpec) -> Live[TableSpec] | None:
        """A column that Piste did not make stays out of state, so that no later deploy takes it for its own."""
        if (live := super().refresh(op, old)) is None:
            return None
        held = old.held
        found = {name: kind for name, kind in live.spec.columns.items() if own_name(name) in held}
        kept = {name: found[name] for name in old.kept_columns if name in found}
        columns = {
            name: old.columns[name] if kind == old.kept_columns.get(name) else kind
            for name, kind in found.items()
            if name in old.columns or name not in kept
        }
        spec = live.spec.replace(columns=columns, column_order=tuple(columns), kept_columns=kept)
        has = LiveProperties(op, old.address)
        imported = old.imported if old.imported == TableProperties() else has.everything()
        return replace(live, spec=spec.replace(properties=has.seen(old.properties), imported=imported))

    def apply(self, op: Operation, live: Live[TableSpec] | None, new: TableSpec, old: TableSpec | None) -> None:
        require_tags(op, f"table {new.address}", new.properties)
        policies.refuse_unfit(op, new.address, new.properties, stored(new.held))
        if live is None:
            self._create(op, new)
            op.program.created.add(new.address)
            return
        noted = carried_renames(live.mark.renamed_columns if live.mark else {}, new.columns)
        new = new.replace(renamed_columns=noted | new.renamed_columns)
        ours, renames = old.held if old else {}, due_renames(new.renamed_columns, live.spec.held)
        for name, former in new.renamed_columns.items():
            if former in ours and name not in ours and {name, former} <= live.spec.columns.keys():
                raise DeployError(
                    f"column {former} of {new.address} cannot be renamed to {name}, which exists; both were left as "
                    "they are. Choose another name, or move that column out of the way"
                )
        known = {*new.columns, *renames, *ours}
        if strangers := [name for name in live.spec.columns if own_name(name) not in known]:
            op.warn(f"kept the columns of {new.address} that were not declared: {', '.join(strangers)}")
        columns = {name: kind for name, kind in live.spec.columns.items() if name not in strangers}
        live = replace(live, spec=live.spec.replace(columns=columns))
        new = self.with_comment(live, new.succeeding(live.spec))
        self.refuse_losses(live.spec, new)
        found, formers = LiveProperties(op, new.address), formers_in(new.renamed_columns)
        was = under_new_names(old.properties if old else found.cloned(), new.renamed_columns)
        found.refuse_conflicts(new.properties, formers)
        defaults = found.new_defaults(was, new.properties, formers) & stored(new.columns).keys()
        if column := rewritten_column(live.spec, new, defaults):
            streams = op.account.show("STREAMS", new.path[:1])
            if stream := column_changes.stream_on(new.path, streams):
                raise DeployError(refusal([upset_stream(new.address, column, stream)]))
        # Every refusal comes before the first change.
        mark = op.mark.with_renamed_columns(noted | {name: former for former, name in renames.items()})
        statements = [self.set_comment(new, marked(live.spec.comment, mark))] if renames else []
        live = replace(live, mark=mark) if renames else live
        key = found.key if was.cluster_by or new.properties.cluster_by else None
        changes, drops = _column_changes(op, stored(columns), new, defaults, key)
        statements += changes + self.plan(live, new, mark)
        disturbs_runs = renames or defaults or self.losses(live.spec, new) or _rewrites(live.spec, new)
        kept = stored(new.kept_columns).keys() - stored(new.columns).keys()
        with op.apart_from_runs(new.path) if disturbs_runs or policies.differ(was, new.properties) else nullcontext():
            for statement in statements:
                op.account.run([statement])
            op.account.run([*LiveProperties(op, new.address).alterations(was, new.properties, kept)])
            # A column can go only once no policy is given it.
            for statement in [*drops, *(key.becoming(new.properties.cluster_by) if key else ())]:
                op.account.run([statement])

    def plan(self, live: Live[TableSpec] | None, new: TableSpec, mark: Mark) -> list[str]:
        """All but the changes of columns and properties, which depend on what the table holds."""
        comment = marked(new.comment, mark)
        if live is None:
            columns = stored({name: new.columns[name] for name in new.in_order})
            properties = replace(new.properties, comment=comment)
            return [TableDefinition(new.address, columns, properties, new.change_tracking).create()]
        statements = [] if comment == marked(live.spec.comment, live.mark) else [self.set_comment(new, comment)]
        if new.change_tracking and not live.spec.change_tracking:
            statements.append(f"ALTER TABLE {new.address} SET {TRACKING}")
        return statements

    def _create(self, op: Operation, new: TableSpec) -> None:
        create = self.plan(None, new, op.mark)
        try:
            op.account.run(create)
        except StatementFailed:
            if not (removal := removing_view(op, new.address)):
                raise
            op.account.run(removal + create)

    def contents(self, op: Operation, live: Live[TableSpec]) -> str | None:
        return row_count(op, live.spec.address)

    def delete(self, op: Operation, old: TableSpec) -> None:
        if old.address not in op.program.tables:
            super().delete(op, old)
            return
        # Another resource has taken it over, or a transform goes on writing to it.
        hand_over(op, old.address, replace(old.properties, comment=old.comment))
        op.account.changed(old.path)
        if (live := self.read(op, old)) and live.mark == op.saved:
            op.account.run([self.set_comment(old, marked(live.spec.comment, Mark(op.mark.stack)))])


def row_count(op: Operation, table: str) -> str | None:
    """How many rows the table holds, in words, or None if it is empty."""
    # A row access policy can hide rows from COUNT, and SHOW's figure can lag, so either one keeps the table.
    [count] = op.account.query(f"SELECT COUNT(*) AS N FROM {table}")
    rows = count["N"] or sum(int(row.get("rows") or 0) for row in op.account.find("TABLES", parse_name(table)))
    return counted(rows, "row") if rows else None


def rewritten_column(old: TableSpec, new: TableSpec, defaults: Collection[str]) -> str | None:
    """A column whose widening or new default writes every row again, unless what that does to streams is accepted."""
    if defaults and not new.allow_data_loss:
        return identifier(min(defaults))
    wanted = {} if new.allow_data_loss else new.held
    for name, kind in new.renaming(old.held).items():
        if name in wanted and keeps_values(kind, wanted[name]) and not widens_in_place(kind, wanted[name]):
            return name
    return None


def _rewrites(old: TableSpec, new: TableSpec) -> bool:
    return any(not widens_in_place(kind, new.held[name]) for name, kind in old.held.items() if name in new.held)


def upset_stream(table: str, column: str, stream: str) -> Loss:
    return Loss.of(Harm.STREAM_UPSET, False, column=column, table=qualified(*parse_name(table)[-2:]), stream=stream)


def _column_changes(
    op: Operation, found: Mapping[str, str], new: TableSpec, defaults: Collection[str], key: ClusteringKey | None
) -> tuple[list[str], list[str]]:
    """The statements that make and change columns, and those that drop some.

    `defaults` are the columns that get another, and `key` is the table's if it is Piste's to change.
    """
    table, wanted = new.address, stored({name: new.columns[name] for name in new.in_order} | new.kept_columns)
    own = column_changes.own_types(found)
    formers = {name: former for former, name in due_renames(formers_in(new.renamed_columns), own).items()}
    statements, moving = [], [*formers.values()]
    # A conditional mask needs its other columns to be there, under their new names.
    for name, kind in sorted(wanted.items(), key=lambda each: bool(new.properties.of(each[0]).mask_using)):
        was = formers.get(name, name)
        if (holder := column_changes.holder(was, found)) is None:
            statements += column_changes.add(table, {name: kind}, new.properties.of)
            continue
        statements += column_changes.restore(table, was, found)
        if was != name:
            statements.append(column_changes.rename(table, was, name))
        if name in defaults or not widens_in_place(own[was], kind):
            lossy = not keeps_values(own[was], kind)
            change = Retyping(table, name, holder, own[was], kind, lossy, new.date_order, new.decimal)
            change = replace(change, has_row_access=bool(new.properties.row_access))
            statements += _retype(op, replace(change, declared=new.properties.of(name), drops_default=name in defaults))
            moving.append(was)
        elif own[was] != kind:
            statements.append(f"ALTER TABLE {table} ALTER COLUMN {identifier(name)} SET DATA TYPE {kind}")
    staying = {*wanted, *formers.values()}
    dropped = [name for name in found if column_changes.own_name(name) not in staying]
    if unwritten := wanted.keys() - stored(new.columns).keys():
        rows = (row for row in op.account.find("COLUMNS", new.path) if row["column_name"] in unwritten)
        required = (row["column_name"] for row in rows if not json.loads(row["data_type"])["nullable"])
        statements += [column_changes.allow_nulls(table, name) for name in required]
    freeing = key.freeing([*moving, *dropped]) if key else []
    return [*freeing, *statements], [column_changes.drop(table, name) for name in dropped]


def _retype(op: Operation, change: Retyping) -> list[str]:
    try:
        statements = change.statements(op.account.query)
    except Protected as error:
        raise DeployError(str(error)) from None
    if misfits := change.misfits(op.account.query):
        op.warn(misfits)
    return statements


def _type(described: str) -> str:
    """A type from the JSON of SHOW COLUMNS."""
    detail = json.loads(described)
    base: str = detail["type"]
    if base == "FIXED":
        return f"NUMBER({detail['precision']},{detail['scale']})"
    if base in ("TEXT", "BINARY"):
        return f"{'VARCHAR' if base == 'TEXT' else base}({detail['length']})"
    if base.startswith("TIME"):
        return f"{base}({detail['scale']})"
    return "FLOAT" if base == "REAL" else base
