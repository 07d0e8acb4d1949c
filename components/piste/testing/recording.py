"""Runs a Pulumi program in this process, with no engine, and notes what it declares."""

import asyncio
import hashlib
import json
import logging
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pulumi
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.mocks import MockCallArgs, MockEngine, MockMonitor, MockResourceArgs, Mocks

from piste.client.errors import ClientError
from piste.client.stack.stacks import DATASET, PIPELINE
from piste.provider.lifecycle import KINDS, NOT_IN_SPECS
from piste.provider.wire import Secrets
from piste.urns import Urn

SPECS = {kind.spec.token(): kind.spec for kind in KINDS}

_STACK = "pulumi:pulumi:Stack"
_REFERENCE = "pulumi:pulumi:StackReference"
_IAM_USER = "arn:aws:iam::000000000000:user/local"


@dataclass(frozen=True)
class Declared:
    token: str
    name: str
    inputs: dict[str, Any]
    urn: str = ""
    aliases: tuple[str, ...] = ()  # URNs that an earlier version may have had it under
    is_retained: bool = False


@dataclass
class Recording:
    """What a program declared. `resources` are those inside Snowflake, each after the ones that it depends on."""

    project: str
    stack: str
    resources: list[Declared] = field(default_factory=list)
    pipelines: dict[str, Any] = field(default_factory=dict)  # handles, by name
    datasets: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, Any] = field(default_factory=dict)

    @property
    def database(self) -> str | None:
        """That of the first pipeline or dataset, by name."""
        handles = (each[name] for each in (self.pipelines, self.datasets) for name in sorted(each))
        return next((handle["database"] for handle in handles), None)

    def digest(self) -> str:
        """Equal for programs that declare the same, in whatever order their outputs resolved."""
        each = sorted(json.dumps([it.urn, it.is_retained, it.inputs], sort_keys=True) for it in self.resources)
        return hashlib.sha256("\n".join(each).encode()).hexdigest()


def record(
    program: Callable[[], object],
    project: str,
    stack: str,
    config: Mapping[str, str] | None = None,
    *,
    root: Path | None = None,
    stacks: Mapping[tuple[str, str], Mapping[str, Any]] | None = None,
    mocks: Mocks | None = None,
) -> Recording:
    """Runs a program, and gives what it declares.

    `stacks` holds the outputs that a StackReference finds, by project and stack. `mocks` are other providers'.
    """
    recording = Recording(project, stack)
    monitor = _Monitor(_Engine(recording, stacks or {}, mocks), recording)

    def declare() -> None:
        program()

    def run() -> None:
        # The mock monitor would make an event loop in each thread that it runs in, and close none.
        with closing(asyncio.new_event_loop()) as monitors_loop, asyncio.Runner() as runner:
            runner.get_loop().set_default_executor(
                ThreadPoolExecutor(1, initializer=asyncio.set_event_loop, initargs=(monitors_loop,))
            )
            runner.get_loop().set_exception_handler(lambda loop, context: None)  # the first error is raised below
            engine = MockEngine(logging.getLogger("piste"))
            pulumi.runtime.set_all_config(dict(config or {}), [])
            pulumi.runtime.configure(
                pulumi.runtime.Settings(
                    project,
                    stack,
                    monitor,
                    engine,
                    dry_run=False,
                    organization="organization",
                    root_directory=str(root or Path.cwd()),
                )
            )
            runner.run(pulumi.runtime.run_in_stack(declare), context=copy_context())

    # Pulumi keeps its settings in context variables, so this leaves the test's own mocks and event loop alone.
    with warnings.catch_warnings(), ThreadPoolExecutor(1) as thread:
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # what a program that failed leaves undone
        thread.submit(Context().run, run).result()
    return recording


class _Engine(Mocks):
    def __init__(
        self, recording: Recording, stacks: Mapping[tuple[str, str], Mapping[str, Any]], others: Mocks | None
    ) -> None:
        self._recording, self._stacks, self._others = recording, stacks, others

    def call(self, args: MockCallArgs) -> Any:
        if self._others is None:
            raise ClientError(f"the program calls {args.token}, and a test has no such provider; pass mocks=")
        return self._others.call(args)

    def new_resource(self, args: MockResourceArgs) -> tuple[str | None, dict[str, Any]]:
        if args.typ in SPECS:
            inputs = self._note(args)
            spec = SPECS[args.typ].declared({key: inputs[key] for key in inputs if key not in NOT_IN_SPECS})
            return spec.identity, {"qualified_name": spec.qualified_name}
        if args.typ.startswith("snowflake:") and not (args.resource_id and "name" not in args.inputs):
            inputs = self._note(args)
            trust = {"iamUserArn": _IAM_USER, "externalId": inputs.get("storageAwsExternalId")}
            parts = [inputs[key].strip('"') for key in ("database", "schema", "name") if key in inputs]
            full_name = ".".join(f'"{part}"' for part in parts)
            return args.name, inputs | {"fullyQualifiedName": full_name, "describeOutputs": [trust]}
        if args.typ == _REFERENCE:
            *owner, stack = args.inputs["name"].split("/")
            key = (owner[1] if len(owner) == 2 else self._recording.project, stack)
            if key in self._stacks:
                return args.name, {"name": args.inputs["name"], "outputs": self._stacks[key], "secretOutputNames": []}
            if self._others is None:
                raise ClientError(
                    f"the program reads the outputs of stack {key[1]!r} of project {key[0]!r}; deploy that first, "
                    f"with piste.deploy(project=FOLDER, stack={key[1]!r}), or pass mocks="
                )
        if self._others and not args.typ.startswith("piste:"):
            return self._others.new_resource(args)
        return args.name, args.inputs

    def _note(self, args: MockResourceArgs) -> dict[str, Any]:
        inputs = Secrets().decode(Secrets().encode(args.inputs))  # as a provider gets them
        self._recording.resources.append(Declared(args.typ, args.name, inputs))
        return inputs


class _Monitor(MockMonitor):
    """A mock monitor that keeps the outputs of components and of the stack, which Pulumi's own drops."""

    def __init__(self, mocks: Mocks, recording: Recording) -> None:
        super().__init__(mocks)
        self._recording = recording
        self._aliases: dict[str, list[str]] = {}

    def RegisterResource(self, request: Any) -> Any:
        resources = self._recording.resources
        count = len(resources)
        response = super().RegisterResource(request)  # type: ignore[no-untyped-call]
        aliases = self._aliases[response.urn] = self._former_urns(request, response.urn)
        if len(resources) > count:
            retained = request.retainOnDelete
            resources[-1] = replace(resources[-1], urn=response.urn, aliases=tuple(aliases), is_retained=retained)
        return response

    def ReadResource(self, request: Any) -> Any:
        resources = self._recording.resources
        count = len(resources)
        response = super().ReadResource(request)  # type: ignore[no-untyped-call]
        if len(resources) > count:  # a stack never deletes what it only reads
            resources[-1] = replace(resources[-1], urn=response.urn, is_retained=True)
        return response

    def _former_urns(self, request: Any, urn: str) -> list[str]:
        """Its own aliases, and those that follow from its parent's, whose name its own may begin with."""
        own = [alias.urn or self._alias_urn(request, alias.spec) for alias in request.aliases]
        inherited = []
        for parent in self._aliases.get(request.parent, ()):
            was, now = Urn(parent).name, Urn(request.parent).name
            for each in map(Urn, (urn, *own)):
                name = was + each.name.removeprefix(now) if each.name.startswith(now) else each.name
                inherited.append(self.make_urn(parent, each.token, name))
        return own + inherited

    def _alias_urn(self, request: Any, alias: Any) -> str:
        top = self.make_urn("", _STACK, "")
        parent = top if alias.noParent else alias.parentUrn or request.parent
        return self.make_urn(parent, alias.type or request.type, alias.name or request.name)

    def RegisterResourceOutputs(self, request: Any) -> Any:
        urn, outputs = Urn(request.urn), Secrets().decode(request.outputs)
        if urn.token == _STACK:
            self._recording.outputs = outputs
        elif urn.token in (PIPELINE, DATASET) and "handle" in outputs:
            handles = self._recording.pipelines if urn.token == PIPELINE else self._recording.datasets
            handles[urn.name] = outputs["handle"]
        return Empty()
