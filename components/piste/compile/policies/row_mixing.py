"""Whether a query's row may tell of rows that a row access policy would give to someone else."""

from collections import Counter
from collections.abc import Collection, Mapping

from sqlglot import exp

from piste.declare.references import stored_name, table_parts
from piste.declare.sources import Select

_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)


def mixes_rows(
    select: Select, tables: Mapping[tuple[str, ...], str], protected: Collection[str], arguments: Collection[str]
) -> str | None:
    """Says how. `tables` has the table that each name means, and `arguments` the columns that the policy takes."""
    tree = select.tree
    ctes = {stored_name(cte.args["alias"].this) for cte in tree.find_all(exp.CTE)}
    named = (tuple(parts) for table in tree.find_all(exp.Table) if (parts := table_parts(table)))
    reads = Counter(parts[0] if len(parts) == 1 and parts[0] in ctes else tables.get(parts, "") for parts in named)
    if twice := next((name for name, count in reads.items() if count > 1 and name in (*ctes, *protected)), None):
        return f"it reads {twice} twice"
    if tree.find(exp.Rollup, exp.Cube, exp.GroupingSets, exp.MatchRecognize, exp.Connect):
        return "it has rows that stand for others"
    for window in tree.find_all(exp.Window):
        keys = {stored_name(key.this) for key in window.args.get("partition_by") or () if isinstance(key, exp.Column)}
        if not (isinstance(window.this, _RANKS) or window.find_ancestor(exp.Qualify) or keys >= {*arguments}):
            return "it has a window that is not partitioned by the policy's columns"
    return None
