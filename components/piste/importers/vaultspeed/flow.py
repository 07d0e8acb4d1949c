"""Tells a flow's start and status procedures from its mappings, and declares them all."""

from collections import Counter, defaultdict
from dataclasses import replace

from piste.declare.pipelines.steps import Ending, Sql
from piste.importers.problems import Problems
from piste.importers.vaultspeed.mappings import UNDECLARED_START, Mapping
from piste.importers.vaultspeed.procedures import OBJECT_STATUS, START, STATUS, Procedure
from piste.sql.quoting import literal

LOAD_CYCLE_ID, LOAD_DATE = "load_cycle_id", "load_date"
START_INPUTS = ["dag_name", LOAD_CYCLE_ID, LOAD_DATE]
STATUS_INPUTS = [LOAD_CYCLE_ID, "success_flag"]


class Flow:
    """`start`, `status` and `object_statuses` are those that the file declares, and are not among `mappings`."""

    def __init__(self, name: str, mappings: dict[str, Mapping], named: dict[str, Procedure]) -> None:
        """`named` holds the caller's procedures by START and STATUS."""
        self.name = name
        self.all_objects: dict[str, str] = {}  # the status procedure's third argument by success flag, where known
        schemas = Counter(each.procedure.schema for each in mappings.values() if each.procedure)
        self.schema = schemas.most_common(1)[0][0] if schemas else ()
        waited_for = {parent for each in mappings.values() for parent in each.parents}
        first = [key for key, each in mappings.items() if not each.parents]
        last = [key for key, each in mappings.items() if key not in waited_for and not _is_for_object(each)]
        # Where the start is not declared, neither is the status, and a lone last entry is a mapping.
        declares_ends = UNDECLARED_START in mappings or UNDECLARED_START not in waited_for
        self.start = _end(mappings, first, START, named.get(START), by_place=declares_ends)
        self.status = _end(mappings, last, STATUS, named.get(STATUS), by_place=declares_ends and len(mappings) > 1)
        rest = {key: each for key, each in mappings.items() if each is not self.start and each is not self.status}
        self.object_statuses = [each for each in rest.values() if _is_for_object(each)]
        self.mappings = {key: each for key, each in rest.items() if not _is_for_object(each)}

    def check(self, file: str, problems: Problems) -> None:
        late = {each.name.upper() for each in self.object_statuses}
        for mapping in self.mappings.values():
            if "success_flag" in mapping.inputs:
                problems.add(file, f"{mapping.name}.input", "asks for success_flag, which only a status procedure gets")
            for parent in late.intersection(mapping.parents):
                problems.add(file, mapping.name, f"waits for {parent!r}, a status that is set when the run ends")

    def add_object_statuses(self, prefix: Procedure) -> None:
        names: dict[str, str] = {}
        keys = defaultdict(list)
        for key, mapping in self.mappings.items():
            for name in mapping.objects:
                keys[names.setdefault(name.upper(), name)].append(key)
        for name, own in keys.items():
            procedure = prefix.named(prefix.name + name)
            self.object_statuses.append(Mapping(procedure.name, procedure, own))

    def steps(self, start: Procedure) -> list[Sql]:
        first = _step_name(start.name)
        steps = [Sql(first, self._call(start, (self.start and self.start.inputs) or START_INPUTS))]
        for key, mapping in self.mappings.items():
            after = [_step_name(parent) for parent in mapping.parents if parent in self.mappings]
            sql = self._call(mapping.procedure, mapping.inputs) if mapping.procedure else "SELECT 1"
            steps.append(Sql(_step_name(key), sql, after=after or [first]))
        return steps

    def endings(self, start: Procedure, status: Procedure, object_windows: bool) -> list[Ending]:
        usual = [*STATUS_INPUTS, "upd_all_objects"] if object_windows or self.all_objects else STATUS_INPUTS
        inputs = (self.status and self.status.inputs) or usual
        of_objects = [
            replace(self._ending(each.procedure, each.inputs or STATUS_INPUTS), of=self._last(each, start))
            for each in self.object_statuses
            if each.procedure
        ]
        return [*of_objects, self._ending(status, inputs)]

    def _last(self, status: Mapping, start: Procedure) -> list[str]:
        """A mapping that has succeeded vouches for its parents, which keeps the finalizer short."""
        own = [key for key in status.parents if key in self.mappings]
        above = {parent for key in own for parent in self.mappings[key].parents}
        return [_step_name(key) for key in own if key not in above] or [_step_name(start.name)]

    def _ending(self, procedure: Procedure, inputs: list[str]) -> Ending:
        on_success, on_failure = (self._call(procedure, inputs, flag) for flag in "10")
        return Ending(procedure.name, on_success=on_success, on_failure=on_failure)

    def _call(self, procedure: Procedure, inputs: list[str], flag: str = "") -> str:
        constants = {"dag_name": self.name, "success_flag": flag, "upd_all_objects": self.all_objects.get(flag, "N")}
        arguments = (literal(constants[name]) if name in constants else f":{name}" for name in inputs)
        return f"CALL {procedure.sql}({', '.join(arguments)})"


def _step_name(mapping: str) -> str:
    return f"EXEC_{mapping.upper()}"


def _is_for_object(mapping: Mapping) -> bool:
    name = mapping.name.upper()
    if name.startswith(STATUS) or "upd_all_objects" in mapping.inputs:
        return False
    return name.startswith(OBJECT_STATUS) or ("success_flag" in mapping.inputs and bool(mapping.objects))


def _end(
    mappings: dict[str, Mapping], keys: list[str], prefix: str, named: Procedure | None, by_place: bool
) -> Mapping | None:
    """Of the entries at one end of the graph: the caller's, or the one with the vendor's name, or the only one."""
    if named and named.name.upper() in mappings:
        return mappings[named.name.upper()]
    found = [key for key in keys if key.startswith(prefix)] or (keys if by_place and not named else [])
    return mappings[found[0]] if len(found) == 1 else None
