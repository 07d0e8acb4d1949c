"""What tasks tell their ERROR_INTEGRATION and SUCCESS_INTEGRATION."""

from piste.local.core.engine import Engine
from piste.local.core.notification_log import record_notification
from piste.local.syntax.parsing import display
from piste.local.tasks.attempt import Attempt


def record_notifications(engine: Engine, attempt: Attempt) -> None:
    """One for each failed task of each attempt, or one for a graph that succeeded. A lone task's success has none."""
    succeeded = attempt.run.state == "SUCCEEDED" and len(attempt.tasks) > 1
    name = attempt.root.setting("SUCCESS_INTEGRATION" if succeeded else "ERROR_INTEGRATION")
    integration = engine.catalog.get("INTEGRATION", (name,)) if name else None
    if not integration or not integration.properties["ENABLED"]:
        return
    for run in [attempt.run] if succeeded else [run for run in attempt.ended.values() if run.state == "FAILED"]:
        task = display((run.database_name, run.schema_name, run.name))
        source = {"name": task, "graph_run_group_id": run.graph_run_group_id, "attempt_number": run.attempt_number}
        record_notification(engine, run.completed_time, integration.name, source)
