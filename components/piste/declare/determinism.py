"""Whether a query gives the same rows whenever its tables hold the same."""

from collections.abc import Iterable

from sqlglot import exp

from piste.declare.references import stored_name

# The starts of the names of sqlglot's classes for what reads a clock, a session, a sequence, a model or a die.
_VARYING = (
    *("Current", "Localtime", "Systimestamp", "Utc", "Session", "Parameter", "NextValue", "Seq", "HistoricalData"),
    *("Rand", "Uuid", "Uniform", "Normal", "Zipf", "TableSample", "AI", "ML", "Predict", "DirectoryStage"),
)
_SPELLED_AS_COLUMNS = ("NEXTVAL", "CURRENT_", "LOCALTIME", "SYSDATE", "SYSTIMESTAMP")


def is_deterministic(nodes: Iterable[exp.Expr]) -> bool:
    """When in doubt it is not, as for a function of the user's, or a table whose name is worked out in the run."""
    return not any(map(_may_vary, nodes))


def _may_vary(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous | exp.AnonymousAggFunc | exp.DynamicIdentifier):
        return True
    if type(node).__name__.startswith(_VARYING):
        return True
    if isinstance(node, exp.Table):
        return not isinstance(node.this, exp.Identifier) or node.name.startswith("@")  # a stage or a function
    if isinstance(node, exp.TableFromRows):
        return bool(node.this.is_string)
    return isinstance(node, exp.Column) and node.name.upper().startswith(_SPELLED_AS_COLUMNS)


def called(node: exp.Expr) -> tuple[str, ...]:
    """The stored name of the user's function that the node calls, if it is such a call."""
    if not isinstance(node, exp.Anonymous):
        return ()
    name = stored_name(node.this) if isinstance(node.this, exp.Identifier) else node.name.upper()
    if not (isinstance(dot := node.parent, exp.Dot) and dot.expression is node):
        return (name,)
    return (*map(stored_name, dot.this.find_all(exp.Identifier, bfs=False)), name)
