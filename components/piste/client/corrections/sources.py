"""How a transform's rows follow from what it reads, which decides what a rebuild can give back."""

import re

from piste.contract.descriptions import Description, Transform
from piste.sql.binding import WINDOW_START

_ACTION = "METADATA$ACTION"
_ON_DELETE = re.compile(r"METADATA\$ACTION='DELETE'(ANDNOTMETADATA\$ISUPDATE)?")


def takes_snapshots(step: Description | None) -> bool:
    """Whether it keeps, for each window, what its sources held when that window ran."""
    if not (isinstance(step, Transform) and step.declared and step.readiness.windowed) or step.streams:
        return False
    reads_others = set(step.declared.reads) - {step.table}
    return bool(reads_others) and step.strategy.strategy not in ("Overwrite", "Scd2") and not _chooses_rows(step.sql)


def follows_deletes(step: Transform) -> bool:
    """Whether it reads one stream alone, and deletes each key that the stream's table loses."""
    assert step.declared
    condition = "".join(str(step.strategy.options.get("delete_when", "")).upper().split())
    return (
        step.strategy.strategy == "Upsert"
        and bool(_ON_DELETE.fullmatch(condition))
        and len(step.streams) == 1
        and step.declared.reads == [step.streams[0].name]
        and step.sql.upper().count(_ACTION) == 1  # which only returns it, so no filter drops a delete
    )


def alone_has_history(step: Transform) -> bool:
    """Whether it keeps versions of a query that may give only each key's latest row, as a dbt snapshot's does."""
    from sqlglot import exp

    from piste.declare.parsing import parse

    if step.strategy.strategy != "Scd2":
        return False
    return step.strategy.stated or bool(parse(step.sql)[0].find(exp.Window, exp.AggFunc, exp.Group, exp.Limit))


def _chooses_rows(query: str) -> bool:
    """Whether the window's start is in a filter, a join or a table's own clause, and not only in what is returned."""
    from sqlglot import exp

    from piste.declare.parsing import parse

    starts = (each for each in parse(query)[0].find_all(exp.Placeholder) if each.name.lower() == WINDOW_START)
    clauses = (exp.Select, exp.Where, exp.Having, exp.Qualify, exp.Join, exp.From)
    return any(not isinstance(each.find_ancestor(*clauses), exp.Select) for each in starts)
