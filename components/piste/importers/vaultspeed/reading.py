"""From an export, and what the caller says of it, to declarations."""

from collections.abc import Iterable
from datetime import datetime
from os import PathLike
from pathlib import Path
from zoneinfo import ZoneInfo

from piste.declare.pipelines.pipeline import Trigger
from piste.declare.pipelines.triggers import check_time_zone
from piste.declare.secrets import refusing_secrets
from piste.importers.assembly import Declarations
from piste.importers.problems import Problems
from piste.importers.vaultspeed.export import files_in, is_zip
from piste.importers.vaultspeed.flow import LOAD_CYCLE_ID, LOAD_DATE, Flow
from piste.importers.vaultspeed.info import INCR, INIT, Info, choose_flow, load_type_of, mappings_file, trigger_of
from piste.importers.vaultspeed.mappings import read_mappings
from piste.importers.vaultspeed.procedures import START, STATUS, Procedure, find_procedure, object_status_prefix
from piste.sql.quoting import literal, parse_name, qualified

SEQUENCE = "vaultspeed_fmc.load_cycle_id"

_ARGUMENTS = {START: "start", STATUS: "status"}


@refusing_secrets
def read(
    path: str | PathLike[str],
    *,
    name: str | None = None,
    flow: str | None = None,
    load_type: str | None = None,
    trigger: Trigger | None = None,
    start: str | None = None,
    status: str | None = None,
    object_windows: bool | None = None,
    object_status: str | None = None,
    load_date: datetime | None = None,
    zone: str = "UTC",
    sequence: str = SEQUENCE,
    ignore: str | Iterable[str] = (),
) -> Declarations:
    """The flow's steps, and the options that make a `Pipeline` of them. `name` serves where nothing names the flow."""
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)
    path, problems = Path(path), Problems(f"The VaultSpeed export {path}", ignore)
    with problems.at("load_type="):
        load_type = load_type and load_type_of(load_type)
    _check_arguments(zone, sequence, load_date, problems)
    named: dict[str, Procedure] = {}
    for prefix, text in ((START, start), (STATUS, status)):
        with problems.at(f"{_ARGUMENTS[prefix]}="):
            named |= {prefix: Procedure.parse(text, ())} if text else {}

    files = files_in(path, problems)
    alone = path.is_file() and not is_zip(path)
    info = Info() if alone else choose_flow(files, flow, load_type, problems)
    with problems.at(info.path, "load_type"):
        load_type = load_type or (info.text("load_type") and load_type_of(info.text("load_type")))
    with problems.at(info.path, "schedule_interval"):
        trigger = trigger or trigger_of(info.text("schedule_interval"), zone)
    with problems.at(info.path, "start_date"):
        load_date = load_date or (info.start_date() if load_type == INIT else None)
    file = files[0] if alone else mappings_file(files, info, problems)
    if not (mappings := read_mappings(file, problems)):
        problems.check()
    if not flow or flow.upper() == info.text("dag_name").upper():
        flow = info.text("dag_name") or name or path.stem
    found = Flow(flow, mappings, named)
    found.check(file.path, problems)
    if info.is_dag:
        found.all_objects = info.values["upd_all_objects"]

    ends = {}
    for prefix, declared in ((START, found.start), (STATUS, found.status)):
        with problems.at(file.path, f"the {_ARGUMENTS[prefix]} procedure"):
            if given := named.get(prefix):
                own = declared and declared.name.upper() == given.name.upper() and declared.procedure
                ends[prefix] = given if given.schema else own or given._replace(schema=found.schema)
            elif procedure := declared.procedure if declared else find_procedure(files, prefix, info, load_type):
                ends[prefix] = procedure
            elif not declared:
                raise ValueError(f"is not in the export; pass {_ARGUMENTS[prefix]}='schema.{prefix}...'")
    with problems.at(info.path or file.path, "object_based_window"):
        if object_windows is None:
            # A business vault's flow has the flag of its vault, and no source objects.
            flagged = info.flag("object_based_window") and info.text("flow_type").upper() != "BV"
            object_windows = flagged or bool(object_status or found.object_statuses)
        if STATUS in ends:
            _settle_object_statuses(found, object_windows, ends[STATUS], object_status or info.text("object_status"))
    problems.check()

    load_type = load_type or (INIT if f"_{INIT}_" in f"{ends[START].name.upper()}_" else INCR)
    drawn = f"TO_VARCHAR({qualified(*parse_name(sequence))}.NEXTVAL)"
    options = {
        "trigger": trigger,
        "run_values": {LOAD_CYCLE_ID: drawn, LOAD_DATE: _load_date(load_date, zone)},
        "endings": found.endings(ends[START], ends[STATUS], bool(object_windows)),
        "once": load_type == INIT,
    }
    return Declarations(found.steps(ends[START]), options, info.warnings(ignore))


def _check_arguments(zone: str, sequence: str, load_date: object, problems: Problems) -> None:
    with problems.at("zone="):
        check_time_zone(zone)
    with problems.at("sequence="):
        if len(parse_name(sequence)) not in (2, 3):
            raise ValueError(f"is {sequence!r}; write schema.name or database.schema.name")
    if not isinstance(load_date, datetime | None):
        problems.add("load_date=", "", f"is {load_date!r:.60}; pass a datetime")


def _settle_object_statuses(flow: Flow, wanted: bool, status: Procedure, prefix: str | None) -> None:
    if flow.object_statuses and not wanted:
        raise ValueError("the mappings have statuses of source objects; leave out object_windows=False")
    if flow.object_statuses or not wanted:
        return
    if not any(mapping.objects for mapping in flow.mappings.values()):
        raise ValueError("is true, but no mapping has src_objects; export them, or pass object_windows=False")
    if not (found := Procedure.parse(prefix, status.schema) if prefix else object_status_prefix(status)):
        raise ValueError("needs each object's status procedure; pass what their names begin with as object_status=")
    flow.add_object_statuses(found)


def _load_date(fixed: datetime | None, zone: str) -> str:
    """Not the end of the run's window: windows can run out of order, and a vault's load dates must rise."""
    if fixed is None:
        return f"TO_VARCHAR(CONVERT_TIMEZONE({literal(zone)}, CURRENT_TIMESTAMP()), 'YYYY-MM-DD HH24:MI:SS.FF6')"
    local = fixed.astimezone(ZoneInfo(zone)).replace(tzinfo=None) if fixed.tzinfo else fixed
    return literal(local.isoformat(" ", "microseconds"))
