"""Makes a step's view with its properties in one statement, so that it is never without them."""

from ...contract.descriptions import Statements
from ...sql.binding import as_described
from ...sql.tables import TableProperties, create_view
from ..task_run import Run
from .result_types import result_columns
from .schema_changes import require_declared
from .target_table import require_described


def with_properties(run: Run, step: Statements, plain: str, name: str = "") -> str:
    """The statement that makes a view with its properties.

    `plain` makes the view without any. With `name`, it is another view of the same query.
    """
    view, properties = step.view, step.properties
    if not (view and step.declared) or (properties == TableProperties() and not view.columns):
        return plain
    query = step.declared.sql[view.statement - 1]
    columns = result_columns(run.account, as_described(query, run.values)) if properties.columns or view.columns else {}
    if view.columns:
        require_declared(columns, view.columns)
    require_described(properties, columns)
    return create_view(name or step.declared.owns[0], query, properties.marked(view.owner), columns, secure=view.secure)
