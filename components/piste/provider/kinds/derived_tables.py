"""The tables that transforms make at run time. They bear the stack's mark, with no id."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext

from piste.provider.account import Path
from piste.provider.deploys.users import writer_of
from piste.provider.errors import DeployError
from piste.provider.kinds.base import Kind, Live
from piste.provider.kinds.data import taken
from piste.provider.kinds.derived_properties import DerivedProperties, refreshed
from piste.provider.kinds.step_dynamic_tables import claiming_dynamic, drop_dynamic, dropping_dynamic, find_dynamic
from piste.provider.kinds.step_views import claiming_view, dropping_view, removing_view
from piste.provider.kinds.table import row_count
from piste.provider.operation import Operation
from piste.provider.table_properties import hand_over
from piste.specs.columns import carried_renames, due_renames
from piste.specs.derived_tables import DerivedTable, DerivedTablesSpec, DerivedView
from piste.specs.losses import Harm, Loss, refusal
from piste.specs.marks import Mark, marked, split_comment
from piste.specs.properties import refuse_new_lifespan
from piste.sql import column_changes
from piste.sql.quoting import identifier, literal, parse_name, qualified

TAKEN = "taken"

Found = tuple[str, Mark | None]  # a table's comment and its mark


class DerivedTablesKind(Kind[DerivedTablesSpec]):
    spec = DerivedTablesSpec

    def claims(self, spec: DerivedTablesSpec) -> Iterable[str]:
        return ()  # several pipelines may write one table

    def replacing(self, old: DerivedTablesSpec, new: DerivedTablesSpec) -> list[str]:
        return ["database"] if old.database != new.database else []

    def for_preview(self, old: DerivedTablesSpec, new: DerivedTablesSpec, status: str) -> DerivedTablesSpec:
        """The saved spec in which a renamed table shows as its `renamed_from`, not as one gone and another new."""
        names = {table.renamed_from: name for name, table in new.tables.items() if name not in old.tables}
        tables = {names.get(name, name): table for name, table in old.tables.items()}
        found = {name: table.found for name, table in new.tables.items()}
        return old.replace(tables={name: table.replace(found=found.get(name)) for name, table in tables.items()})

    def refuse_impossible(self, old: DerivedTablesSpec, new: DerivedTablesSpec) -> None:
        for name, before, table in _continued(old, new):
            refuse_new_lifespan(name, before.properties, before.found, table.properties)

    def losses(self, old: DerivedTablesSpec, new: DerivedTablesSpec) -> list[Loss]:
        return self.replacement_losses(old, new) + [
            Loss.of(Harm.COLUMN_DROPPED, True, column=column, table=name)
            for name, before, table in _continued(old, new)
            for column in (table.lacking(before) if table.drops_columns else ())
        ]

    def replacement_losses(self, old: DerivedTablesSpec, new: DerivedTablesSpec) -> list[Loss]:
        return [
            Loss.of(Harm.DROPPED, True, noun="table", name=qualified(*parse_name(address)[-2:]), contents="rows")
            for address, table in _removed(old, new, new.spared).items()
            if table.allow_data_loss and new.located
        ]

    def summary(self, old: DerivedTablesSpec, new: DerivedTablesSpec) -> list[str]:
        return [
            f"renames {table.renamed_from} to {name}"
            for name, table in new.tables.items()
            if table.renamed_from in old.tables and name not in old.tables
        ] + [line for name, before, table in _continued(old, new) for line in _column_summary(name, before, table)]

    def needs_repair(self, new: DerivedTablesSpec, status: str) -> bool:
        return status == TAKEN

    def note_schema(self, spec: DerivedTablesSpec) -> Path | None:
        return next((path[:2] for path in map(parse_name, spec.by_address) if path[0] == spec.path[0]), None)

    def deploy(self, op: Operation, new: DerivedTablesSpec, old: DerivedTablesSpec | None) -> str:
        before = old.by_address if old else {}
        formers = {address: former for former, address in new.renames.items()}
        for address in new.by_address.keys() - formers.keys():
            if former := _undone_rename(op, address, old):
                formers[address] = former
        for address, view in old.views_by_address.items() if old else ():
            if view.dynamic and address not in new.views_by_address:
                drop_dynamic(op, address)
        # Every refusal comes before the first change to what holds data.
        plans = {
            address: _plan(op, address, table, formers.get(address), before)
            for address, table in new.by_address.items()
        }
        properties = DerivedProperties(op, new, old, formers)
        plans = {address: plan and properties.freeing(address) + plan for address, plan in plans.items()}
        plans |= {address: _plan_view(op, address, view, old) for address, view in new.views_by_address.items()}
        moving = [
            parse_name(name)
            for address, statements in plans.items()
            for name in {address, formers.get(address, address)}
            if statements and _find(op, name)
        ]
        moving += properties.with_other_policies
        for address in (*new.by_address, *(name for name, view in new.views_by_address.items() if view.dynamic)):
            op.ensure_schema(parse_name(address)[:2])
        for address, statements in plans.items():
            if statements:
                op.account.changed(parse_name(address))
                op.account.changed(parse_name(formers.get(address, address)))
        with op.apart_from_runs(*moving) if moving else nullcontext():
            for statement in (statement for statements in plans.values() for statement in statements):
                op.account.run([statement])
            properties.apply()
        for address in sorted(before.keys() - new.by_address.keys()):
            hand_over(op, address, before[address].properties)
        for address, table in (_removed(old, new, op.program.spared) if old else {}).items():
            _remove(op, address, table, before_graph=True)
        return ""

    def refresh(self, op: Operation, old: DerivedTablesSpec) -> Live[DerivedTablesSpec]:
        marks = [found[1] for address in old.by_address if (found := _find(op, address))]
        is_taken = any(mark and mark.stack != op.mark.stack for mark in marks)
        return Live(refreshed(op, old), op.saved, TAKEN if is_taken else "")

    def adopt(self, op: Operation, identity: str) -> None:
        raise DeployError("a transform's table is not imported; pass adopt=True to the step")

    def delete(self, op: Operation, old: DerivedTablesSpec) -> None:
        for address, table in old.by_address.items():
            hand_over(op, address, table.properties)
            _remove(op, address, table)
        for address, view in old.views_by_address.items():
            if view.dynamic or op.is_clone:
                op.account.run((dropping_dynamic if view.dynamic else dropping_view)(op, address))


def _continued(old: DerivedTablesSpec, new: DerivedTablesSpec) -> Iterator[tuple[str, DerivedTable, DerivedTable]]:
    return ((name, before, table) for name, table in new.tables.items() if (before := new.earlier(name, old)))


def _column_summary(name: str, before: DerivedTable, table: DerivedTable) -> Iterator[str]:
    held = (*before.columns, *before.kept_columns)
    renames = due_renames(table.renamed_columns, held)
    yield from (f"renames column {former} of {name} to {column}" for former, column in renames.items())
    adder = "only a rebuild" if table.on_schema_change in ("ignore", "fail") else "the next run"
    for column in table.columns if held else ():
        if column not in (*held, *renames.values()):
            yield f"{adder} adds column {column} to {name}"
    for column in table.kept_columns:
        if column not in before.kept_columns:
            yield f"keeps column {column} of {name}, though its query no longer returns it"


def _renaming_columns(
    op: Operation, address: str, found: Found, table: DerivedTable, before: DerivedTable | None, former: str = ""
) -> list[str]:
    """`former` is the table's name if it is yet to be renamed."""
    mark = found[1] or Mark(op.mark.stack)
    noted = carried_renames(mark.renamed_columns, table.columns)
    if before and not table.columns:  # under `*`, a rename that neither state nor the program has was undone
        for name, was in mark.renamed_columns.items():
            if name in table.renamed_columns:
                noted[name] = was
            elif name not in before.renamed_columns:
                noted[was] = name
    wanted = noted | table.renamed_columns
    rows = op.account.find("COLUMNS", parse_name(former or address)) if wanted else []
    renames = due_renames(wanted, [identifier(row["column_name"]) for row in rows])
    statements = [column_changes.rename(address, *parse_name(was), *parse_name(now)) for was, now in renames.items()]
    # What is undone stays in the mark until it has been, and is then forgotten.
    staying = {name: was for name, was in noted.items() if name in table.renamed_columns}
    staying |= {name: was for was, name in renames.items() if name in table.renamed_columns}
    first = mark.with_renamed_columns(mark.renamed_columns | staying)
    if first.columns != mark.columns:
        statements.insert(0, _commenting(address, found[0], first))
    if (last := mark.with_renamed_columns(staying)).columns != first.columns:
        statements.append(_commenting(address, found[0], last))
    return statements


def _plan_view(op: Operation, address: str, view: DerivedView, old: DerivedTablesSpec | None) -> list[str]:
    if row := find_dynamic(op, address):
        is_known = old is not None and address in old.views_by_address
        claiming = claiming_dynamic(op, address, row, may_adopt=view.adopt or is_known)
        return claiming if view.dynamic else [f"DROP DYNAMIC TABLE {address}"]
    if not (found := _find(op, address)):
        if view.dynamic:
            return removing_view(op, address)
        # State vouches for a view that has lost its mark, and for those from before views were marked.
        is_known = old is not None and (old.views is None or address in old.views_by_address)
        return claiming_view(op, address, may_adopt=view.adopt or is_known)
    if not op.is_ours(found[1]):
        raise DeployError(
            f"{address} is a table that this stack does not manage, so it was left as it is. Give the view another name"
        )
    if not view.allow_data_loss and row_count(op, address):
        raise DeployError(refusal([Loss.of(Harm.TABLE_TO_VIEW, False, table=address)]))
    return [f"DROP TABLE {address}"]


def _find(op: Operation, address: str) -> Found | None:
    return next((split_comment(row["comment"]) for row in op.account.find("TABLES", parse_name(address))), None)


def _undone_rename(op: Operation, address: str, old: DerivedTablesSpec | None) -> str | None:
    """Where the table is, if a commit renamed it that has since been reverted."""
    if _find(op, address):
        return None
    if old and (now := old.renames.get(address)) and not op.program.declares(parse_name(now)):
        return now
    return op.renamed_away("TABLES", parse_name(address))


def _plan(
    op: Operation, address: str, table: DerivedTable, former: str | None, before: dict[str, DerivedTable]
) -> list[str]:
    found, source = _find(op, address), _find(op, former) if former else None
    if found:
        if former and source and former in before and address not in before:
            raise taken("table", former, address)
        # A step whose table's comment has been overwritten knows by itself whether it made that table.
        is_left = address in before and not (found[1] or table.adopt)
        if not is_left:
            _claim(op, address, found[1] or writer_of(op.account, parse_name(address)), table)
        marking = [] if is_left or (found[1] and found[1].stack == op.mark.stack) else [_marking(op, address, found)]
        found = (found[0], _mark(op, found)) if marking else found
        return marking + _renaming_columns(op, address, found, table, before.get(address))
    if not (former and source):
        return [] if address in before else removing_view(op, address)
    if not op.is_ours(source[1]) and (source[1] or not (table.adopt or former in before)):
        op.warn(f"{former} was not renamed to {address}, since this stack does not manage it")
        return []
    mark = _mark(op, source, was=f"{former},{address}")
    columns = _renaming_columns(op, address, (source[0], mark), table, before.get(former, before.get(address)), former)
    return [_commenting(former, source[0], mark), f"ALTER TABLE {former} RENAME TO {address}", *columns]


def _claim(op: Operation, address: str, mark: Mark | None, table: DerivedTable) -> None:
    problem = f"table {address} already exists and"
    if mark and not op.is_ours(mark):
        raise DeployError(f"{problem} the stack {mark.stack} manages it. Give the step another name")
    if not (mark or table.adopt):
        raise DeployError(
            f"{problem} Piste does not manage it, so it was left as it is. "
            "Give the step another name, or pass adopt=True to let it write to that table"
        )


def _mark(op: Operation, found: Found, was: str = "") -> Mark:
    return Mark(op.mark.stack, was=was, columns=found[1].columns if found[1] else "")


def _marking(op: Operation, address: str, found: Found) -> str:
    return _commenting(address, found[0], _mark(op, found))


def _commenting(address: str, comment: str, mark: Mark) -> str:
    return f"ALTER TABLE {address} SET COMMENT = {literal(marked(comment, mark))}"


def _removed(old: DerivedTablesSpec, new: DerivedTablesSpec, spared: set[Path]) -> dict[str, DerivedTable]:
    staying = new.by_address.keys() | new.renames.keys() | new.views_by_address.keys()
    return {
        address: table
        for address, table in old.by_address.items()
        if address not in staying and parse_name(address)[1:] not in spared
    }


def _remove(op: Operation, address: str, table: DerivedTable, *, before_graph: bool = False) -> None:
    if address in op.program.tables or address in op.program.renames or not (found := _find(op, address)):
        return
    mark = found[1]
    if not (mark and op.is_ours(mark)):
        op.warn(f"kept table {address}: its comment does not say that this stack manages it")
        if not mark:
            op.account.run([_marking(op, address, found)])  # so that its step can be declared again
        return
    if mark.id:  # a Table resource has taken it over
        return
    may_lose = table.allow_data_loss or op.is_clone
    rows = None if may_lose else row_count(op, address)
    if not rows:
        op.account.changed(path := parse_name(address))
        # The graph is deployed after its tables, so it may still write this one.
        with op.apart_from_runs(path) if before_graph else nullcontext():
            if not (rows := None if may_lose else row_count(op, address)):
                op.account.run([f"DROP TABLE IF EXISTS {address}"])
    if rows:
        if mark.was:
            op.account.run([_marking(op, address, found)])
        op.warn(
            f"kept table {address}, which holds {rows}. Declare its step again to manage it, "
            f"or remove it with DROP TABLE {address}"
        )
