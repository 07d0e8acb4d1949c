"""A pipeline as a whole, apart from where it is deployed."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field, replace
from functools import cached_property
from typing import Literal

from pydantic import InstanceOf, SkipValidation, StrictBool, StrictInt

from piste.contract.layout import OWN_SCHEMA, Layout
from piste.declare.model import MAX_TIMEOUT_DAYS, Duration, Several, check_duration, declaration
from piste.declare.names import ObjectName, step_key
from piste.declare.pipelines.changes import Changes
from piste.declare.pipelines.conditions import Condition, HasData
from piste.declare.pipelines.defined import Defined
from piste.declare.pipelines.notifications import Email, Overdue, Webhook
from piste.declare.pipelines.on_change import OnChange
from piste.declare.pipelines.retention import Retention
from piste.declare.pipelines.sessions import Session
from piste.declare.pipelines.steps import Ending, Step
from piste.declare.pipelines.table_steps import Load, TableStep
from piste.declare.pipelines.triggers import Cron, Every, Manual, OnFiles, Upstream, check_time_zone
from piste.declare.sources import Select
from piste.sql.binding import BUILT_IN
from piste.sql.quoting import parse_name

MAX_STEPS = 20_000
MAX_NAME_LENGTH = 50
MAX_UPSTREAMS = 100
MAX_CHANNELS = 20
MAX_RETRIES = 30  # the most that TASK_AUTO_RETRY_ATTEMPTS takes
_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_ .-]{{0,{MAX_NAME_LENGTH - 1}}}")

Trigger = Manual | Cron | Every | OnChange | OnFiles


@declaration
class Pipeline:
    """What `piste.Pipeline` is given. `database` is None while it is an output of another resource."""

    name: str
    _: KW_ONLY
    steps: Several[InstanceOf[Step]]
    streams: Several[InstanceOf[Changes]] = ()
    trigger: SkipValidation[Trigger] = field(default_factory=Manual)
    upstream: Several[InstanceOf[Upstream]] = ()
    upstream_needs: Literal["all", "any"] = "all"
    retries: StrictInt = 0
    timeout: Duration | None = None
    overlap: StrictBool = False
    suspend_after_failures: StrictInt | None = None
    error_integration: str | None = None
    success_integration: str | None = None
    notify: SkipValidation[Sequence[Email | Webhook | Overdue]] = ()
    parameters: Mapping[str, bool | int | float | str] = field(default_factory=dict)
    run_values: Mapping[str, str] = field(default_factory=dict)
    endings: Several[InstanceOf[Ending]] = ()
    once: StrictBool = False
    retention: InstanceOf[Retention] = field(default_factory=Retention)
    timezone: str | None = None
    session: Session = field(default_factory=dict)
    stack: str = ""  # after its project and a slash
    database: str | None = None
    schema: str | None = None
    renamed_from: str | None = None
    defined: Several[InstanceOf[Defined]] = ()  # the functions and views that a deploy makes before it
    is_clone: StrictBool = False
    check_columns: StrictBool = True

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise ValueError(f"name it with up to {MAX_NAME_LENGTH} letters, digits, _ and -")
        if self.renamed_from is not None and not _NAME.fullmatch(self.renamed_from):
            raise ValueError(f"renamed_from={self.renamed_from!r:.80} is not a pipeline's name; give the one it had")
        if not 0 < len(self.steps) <= MAX_STEPS:
            raise ValueError(f"has {len(self.steps):,} steps; it takes 1 to {MAX_STEPS:,}, so add some or split it")
        for argument in ("database", "schema", "error_integration", "success_integration"):
            if (value := getattr(self, argument)) is not None and len(parse_name(value)) != 1:
                raise ValueError(f"{argument}={value!r} has a dot; give that one name alone")
        if self.timezone is not None:
            check_time_zone(self.timezone)
        self._check_values()
        self._check_running()
        self._check_notify()
        self._refuse_repeats()

    @cached_property
    def stored_name(self) -> str:
        return _stored(self.name)

    @cached_property
    def layout(self) -> Layout:
        return self.layout_as(self.name)

    def layout_as(self, name: str) -> Layout:
        """Where it keeps its own objects under this name."""
        if self.schema is None:
            return Layout(OWN_SCHEMA + _stored(name))
        return Layout(parse_name(self.schema)[0], f"{_stored(name)}_")

    @cached_property
    def all_streams(self) -> list[Changes]:
        """The streams in `streams=`, and those that conditions name."""
        conditions = [step.when for step in self.steps if isinstance(step.when, Condition)]
        conditions += [self.trigger.condition] if isinstance(self.trigger, OnChange) else []
        waited = (leaf.stream for when in conditions for leaf in when.leaves() if isinstance(leaf, HasData))
        return list(dict.fromkeys([*self.streams, *(stream for stream in waited if isinstance(stream, Changes))]))

    @property
    def clock(self) -> Manual | Cron | Every | None:
        """The root's schedule. None when streams alone start it."""
        if isinstance(self.trigger, OnFiles):
            return None
        return self.trigger.schedule if isinstance(self.trigger, OnChange) else self.trigger

    @property
    def zone(self) -> str:
        clock = self.trigger.schedule if isinstance(self.trigger, OnFiles) else self.clock
        return self.timezone or (clock.tz if isinstance(clock, Cron) else "UTC")

    @cached_property
    def value_names(self) -> list[str]:
        """What SQL may name after a colon, besides the built-in values."""
        return [*self.parameters, *self.run_values]

    @property
    def overdue(self) -> Overdue | None:
        return next((each for each in self.notify if isinstance(each, Overdue)), None)

    def as_clone(self) -> "Pipeline":
        """As it is in a clone, where it notifies nobody. The compiler turns its trigger off."""
        nobody = [self.overdue] if self.overdue else []  # whose task is there, and never starts
        return replace(self, is_clone=True, notify=nobody, error_integration=None, success_integration=None)

    def locate(self, name: str) -> ObjectName:
        """An object's name, without the database if that is the pipeline's."""
        found = ObjectName.parse(name)
        return (
            found._replace(database=None) if self.database and (found.database,) == parse_name(self.database) else found
        )

    def _check_values(self) -> None:
        for name in self.value_names:
            if not re.fullmatch(r"[a-z_][a-z0-9_]*", name) or name in BUILT_IN:
                kind = "parameter" if name in self.parameters else "run value"
                raise ValueError(f"{kind} {name!r} needs a lower-case name other than {', '.join(BUILT_IN)}")
        for name, expression in self.run_values.items():
            if name in self.parameters:
                raise ValueError(f"{name!r} is in both parameters= and run_values=; rename one")
            try:
                Select.parse(f"SELECT ({expression}\n)")
            except ValueError as error:
                raise ValueError(f"run value {name!r} is not one SQL expression: {error}") from None

    def _check_running(self) -> None:
        if not isinstance(self.trigger, Trigger):
            raise ValueError(
                f"trigger={self.trigger!r:.80} is not a trigger; "
                "use Manual(), Cron(...), Every(...), OnFiles() or OnChange(...)"
            )
        check_duration("timeout", self.timeout, days=MAX_TIMEOUT_DAYS)
        if not 0 <= self.retries <= MAX_RETRIES:
            raise ValueError(f"retries={self.retries} is out of range; use 0 to {MAX_RETRIES}")
        if (self.suspend_after_failures or 0) < 0:
            raise ValueError(f"suspend_after_failures={self.suspend_after_failures} is negative; use 0 for never")
        if len(self.upstream) > MAX_UPSTREAMS:
            raise ValueError(f"upstream= has {len(self.upstream):,} pipelines; it takes up to {MAX_UPSTREAMS}")
        if self.upstream and isinstance(self.trigger, OnChange) and not self.trigger.schedule:
            raise ValueError(
                "its streams would start it again and again while an upstream is late; give OnChange a schedule"
            )
        if self.once and isinstance(self.trigger, OnChange) and not self.trigger.schedule:
            raise ValueError(
                "with once=True its streams would start it again and again after its success; "
                "give OnChange a schedule, or leave once= out"
            )
        if self.retention.archive and not any(isinstance(step, Load) for step in self.steps):
            raise ValueError("it has no Load, and so no archive; leave archive= out of its Retention")
        if self.overlap:
            self._check_overlap()
        if isinstance(self.trigger, OnFiles):
            self._check_on_files()

    def _check_notify(self) -> None:
        for each in self.notify:
            if not isinstance(each, Email | Webhook | Overdue):  # a string may be a webhook's URL, which is a secret
                raise ValueError(f"notify= has a {type(each).__name__}; use Email(...), Webhook(...) or Overdue(...)")
        channels = [each for each in self.notify if not isinstance(each, Overdue)]
        if len(channels) > MAX_CHANNELS:
            raise ValueError(f"notify= has {len(channels):,} channels; it takes up to {MAX_CHANNELS}")
        if len(self.notify) - len(channels) > 1:
            raise ValueError("notify= has Overdue twice; keep one")
        if self.overdue and not (channels or self.is_clone):
            raise ValueError("notify= has Overdue and nobody to tell; add Email(...) or Webhook(...)")
        if self.overdue and self.once:
            raise ValueError("with once=True no run follows its success, so it would be overdue; leave Overdue out")

    def _check_on_files(self) -> None:
        if not any(isinstance(step, Load) for step in self.steps):
            raise ValueError("OnFiles() waits for the files of a Load, and it has none; add one, or use OnChange(...)")
        if self.upstream:
            raise ValueError("its files would start it again and again while an upstream is late; use Cron or Every")
        if self.once:
            raise ValueError("with once=True no run would take later files; leave it out, or use another trigger")

    def _check_overlap(self) -> None:
        if not self.trigger.ticks:
            raise ValueError("overlap=True needs a Cron or Every trigger, which gives each run a window of its own")
        for step in self.steps:
            if isinstance(step, Load):
                raise ValueError(f"with overlap=True two runs could take the same files of {step.name!r}; leave it out")
            if isinstance(step, TableStep) and step.write.keeps_versions:
                raise ValueError(f"with overlap=True two runs could both add a version to {step.name!r}; leave it out")

    def _refuse_repeats(self) -> None:
        names: dict[str, str] = {}
        objects: dict[ObjectName, str] = {}
        patterns: dict[str, str] = {}
        for step in self.steps:
            if isinstance(step, TableStep):
                if (table := self.locate(step.name)) in objects:
                    raise ValueError(
                        f"{objects[table]!r} and {step.name!r} both write {table.sql}; a table has one step, "
                        "so rename one, or combine them with UNION ALL or several files= patterns"
                    )
                objects[table] = step.name
            if (key := step_key(step.name)) in names:
                raise ValueError(f"two steps have one name: {names[key]!r} and {step.name!r}; rename one")
            names[key] = step.name
            for pattern in step.files if isinstance(step, Load) else ():
                if patterns.setdefault(pattern.lower(), step.name) != step.name:
                    raise ValueError(
                        f"{patterns[pattern.lower()]!r} and {step.name!r} both take files={pattern!r}; "
                        "a file goes to one load, so fill the second table with a Transform"
                    )
        for name, uses in Counter(ending.name for ending in self.endings).items():
            if uses > 1:
                raise ValueError(f"{uses} endings have the name {name!r}; give each its own")
        for stream in self.all_streams:
            if (place := self.locate(stream.name)) in objects:
                raise ValueError(f"the stream {stream.name!r} has the name of {objects[place]!r}; rename it")
            objects[place] = stream.name


def _stored(name: str) -> str:
    return re.sub(r"\W", "_", name.upper())
