"""The views that steps make at run time. They bear the stack's mark, with no id."""

from piste.provider.account import Row
from piste.provider.errors import DeployError
from piste.provider.operation import Operation
from piste.specs.marks import UNCLAIMED, Mark, marked, split_comment
from piste.sql import column_changes
from piste.sql.quoting import literal, parse_name


def claiming_view(op: Operation, address: str, *, may_adopt: bool) -> list[str]:
    """The statements that mark a view which a step is to replace. Refuses one that is not this stack's to replace."""
    if not (row := _find(op, address)):
        return []
    comment, mark = split_comment(row["comment"])
    if mark and mark.stack == UNCLAIMED:
        may_adopt = True
    elif op.is_ours(mark):
        return []
    elif mark:
        raise DeployError(
            f"view {address} already exists and the stack {mark.stack} manages it. Give the step another name"
        )
    if not may_adopt:
        raise DeployError(
            f"view {address} already exists and Piste does not manage it, so it was left as it is. "
            "Give the step another name, or pass adopt=True to let it replace that view"
        )
    return [f"ALTER VIEW {address} SET COMMENT = {literal(marked(comment, Mark(op.mark.stack)))}"]


def removing_view(op: Operation, address: str) -> list[str]:
    """The statements that drop a step's view, so that a table can have its name. Refuses any other view."""
    if not (row := _find(op, address)):
        return []
    mark, path = split_comment(row["comment"])[1], parse_name(address)
    if not (mark and op.is_ours(mark)) or mark.id:
        raise DeployError(
            f"{address} is a view that no step of this stack is known to have made, so it was left as it is. "
            f"Give the table another name, or run DROP VIEW {address}"
        )
    # For a stream on a view, base_tables names the tables under the view.
    streams = [each | {"base_tables": each["table_name"]} for each in op.account.show("STREAMS", path[:1])]
    if stream := column_changes.stream_on(path, streams):
        raise DeployError(
            f"the view {address} was left as it is, since making it a table would lose the unread changes of "
            f"the stream {stream}. Read and drop that stream, deploy, and create it again"
        )
    return [f"DROP VIEW {address}"]


def dropping_view(op: Operation, address: str) -> list[str]:
    """The statements that drop a step's view, if this stack has made it."""
    row = _find(op, address)
    return [f"DROP VIEW IF EXISTS {address}"] if row and op.is_ours(split_comment(row["comment"])[1]) else []


def _find(op: Operation, address: str) -> Row | None:
    path = parse_name(address)
    return None if path[:2] in op.account.missing_schemas else next(iter(op.account.find("VIEWS", path)), None)
