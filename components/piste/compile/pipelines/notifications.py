"""What `notify=` puts in the gate and the finalizer, and the task that tells when a pipeline is overdue."""

from piste.contract import deploy_notes
from piste.contract.audit import runs
from piste.contract.descriptions import Channel, Notify
from piste.contract.layout import POSITIONS, Layout
from piste.contract.notifications import keeping, overdue_key, sending
from piste.declare.pipelines.notifications import Email, Overdue
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.triggers import Manual
from piste.sql.quoting import literal, parse_name, qualified
from piste.wording import duration

_NOW = "DATE_PART(EPOCH_SECOND, CURRENT_TIMESTAMP())"


def describe_notify(pipeline: Pipeline) -> Notify | None:
    channels = [
        Channel(integration=qualified(*parse_name(each.integration)), to=[*each.to] if isinstance(each, Email) else [])
        for each in pipeline.notify
        if not isinstance(each, Overdue)
    ]
    if not channels:
        return None
    return Notify(
        stack=pipeline.stack,
        pipeline=pipeline.name,
        channels=[*{channel.label: channel for channel in channels}.values()],
        overdue_seconds=int(pipeline.overdue.after.total_seconds()) if pipeline.overdue else 0,
    )


def checking_overdue(pipeline: Pipeline, notify: Notify, root: str, when: str | None) -> str:
    """SQL that tells each channel once. `when` is the root's condition.

    Time counts from the last success, or from when the pipeline last had no reason to run, whichever is later.
    """
    layout = pipeline.layout
    lines = [f"To see why, use: {notify.command('status')}"]
    if not isinstance(pipeline.trigger, Manual):
        lines.append(f"If Snowflake has suspended it, mend the cause and use: {notify.command('resume')}")
    subject = notify.subject(f"is overdue: no run has succeeded for {duration(notify.overdue_seconds)}")
    # It may rest until just before the next check, so its time starts only then.
    rests = keeping(layout, overdue_key(), _state(f"'rested', {_NOW} + {notify.overdue_checks.seconds}"))
    told = "".join(_telling(layout, each, sending(each, subject, lines)) for each in notify.channels)
    return f"""DECLARE
  is_resting BOOLEAN DEFAULT FALSE;
  is_started BOOLEAN;
  is_told BOOLEAN;
  since NUMBER;
  problem VARCHAR;
BEGIN{"" if isinstance(pipeline.trigger, Manual) else _finding_rest(layout, root, when)}
  SELECT MAX(MOMENT) INTO :since FROM (
    {runs.last_success_in_seconds(layout)} UNION ALL {_kept(layout, overdue_key(), "rested")});
  IF (is_resting OR since IS NULL) THEN
    {rests};
  ELSEIF ({_NOW} - since > {notify.overdue_seconds}) THEN{told}
  END IF;
END"""


def _finding_rest(layout: Layout, root: str, when: str | None) -> str:
    """It rests while an operator has paused it, which a deploy's own suspending is not, or while nothing waits."""
    shown = "FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))"
    is_paused = """"state" <> 'started' AND NVL("last_suspended_reason", 'USER_SUSPENDED') = 'USER_SUSPENDED'"""
    waits = f"""
  ELSEIF (is_started) THEN
    BEGIN
      SELECT NOT ({when}) INTO :is_resting;
    EXCEPTION
      WHEN OTHER THEN
        is_resting := FALSE;
    END;"""
    return f"""
  SHOW TASKS LIKE {literal(root)} IN SCHEMA {qualified(*layout.path)};
  SELECT COUNT_IF("state" = 'started') > 0, COUNT_IF({is_paused}) > 0 INTO :is_started, :is_resting
    {shown} WHERE "name" = {literal(root)};
  IF (is_resting) THEN
    {deploy_notes.listing(layout.path)};
    SELECT COUNT(*) = 0 INTO :is_resting {shown} WHERE {deploy_notes.FORBIDS_NEW_RUNS};{waits if when else ""}
  END IF;"""


def _telling(layout: Layout, channel: Channel, send: str) -> str:
    key = overdue_key(channel)
    return f"""
    SELECT COUNT_IF(MOMENT = :since) > 0 INTO :is_told FROM ({_kept(layout, key, "told")});
    IF (NOT NVL(is_told, FALSE)) THEN
      BEGIN
        {send};
        {keeping(layout, key, _state("'told', :since"))};
      EXCEPTION
        WHEN OTHER THEN
          problem := SQLERRM;
          {keeping(layout, key, _state("'error', :problem"))};
      END;
    END IF;"""


def _state(member: str) -> str:
    return f"OBJECT_CONSTRUCT('notices', OBJECT_CONSTRUCT({member}))"


def _kept(layout: Layout, key: str, name: str) -> str:
    return f"SELECT STATE:notices:{name}::NUMBER AS MOMENT FROM {layout.name(POSITIONS)} WHERE STEP = {literal(key)}"
