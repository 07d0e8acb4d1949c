"""The dynamic tables that steps make at run time. They bear the stack's mark, with no id."""

from piste.provider.account import Row
from piste.provider.errors import DeployError
from piste.provider.operation import Operation
from piste.specs.marks import Mark, marked, split_comment
from piste.sql.dynamic_tables import is_dynamic
from piste.sql.quoting import literal, parse_name


def find_dynamic(op: Operation, address: str) -> Row | None:
    rows = op.account.find("TABLES", parse_name(address))
    return next((row for row in rows if is_dynamic(row)), None)


def claiming_dynamic(op: Operation, address: str, row: Row, *, may_adopt: bool) -> list[str]:
    """The statements that mark a dynamic table which a step is to replace. Refuses one that is not this stack's."""
    comment, mark = split_comment(row["comment"])
    if mark and op.is_ours(mark) and not mark.id:
        return []
    if not op.is_ours(mark) and (mark or not may_adopt):
        whose = f"the stack {mark.stack} manages it" if mark else "Piste does not manage it"
        way_out = "" if mark else ", or pass adopt=True to replace it"
        raise DeployError(f"dynamic table {address} already exists and {whose}. Give yours another name{way_out}")
    return [f"ALTER DYNAMIC TABLE {address} SET COMMENT = {literal(marked(comment, Mark(op.mark.stack)))}"]


def drop_dynamic(op: Operation, address: str) -> None:
    """Drops one apart from runs, or the graph that still has its step would make it again."""
    if statements := dropping_dynamic(op, address):
        with op.apart_from_runs(parse_name(address)):
            op.account.run(statements)
        op.account.changed(parse_name(address))


def dropping_dynamic(op: Operation, address: str) -> list[str]:
    """Left behind, it would go on refreshing and costing credits."""
    mark = split_comment(row["comment"])[1] if (row := find_dynamic(op, address)) else None
    return [f"DROP DYNAMIC TABLE IF EXISTS {address}"] if mark and op.is_ours(mark) and not mark.id else []
