"""What `pulumi preview --json` says of each resource, before and after."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from piste.client.errors import ClientError
from piste.client.stack.pulumi_cli import find_pulumi
from piste.client.stack.stacks import plain_graph_names, refusal
from piste.pulumi_cli import run_pulumi
from piste.specs.names import UNKNOWN
from piste.urns import Urn

SECRET = "[secret]"
HIDDEN = (UNKNOWN, SECRET)
COMMAND = ("preview", "--json", "--show-sames")

Action = Literal["same", "create", "import", "update", "replace", "delete"]

# The first that a resource has counts. Reads and refreshes change nothing.
_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("replace", "create-replacement", "import-replacement"), "replace"),
    **{"update": "update", "create": "create", "import": "import"},
    **dict.fromkeys(("delete", "delete-replaced"), "delete"),
    "same": "same",
}


class _Json(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, defer_build=True)


class State(_Json):
    type: str
    parent: str = ""
    custom: bool = True  # false for a component
    retain_on_delete: bool = False
    delete: bool = False  # it was replaced, and is yet to be deleted
    inputs: dict[str, Any] = Field(default_factory=dict)


class Diagnostic(_Json):
    urn: str = ""
    message: str = ""
    severity: str = ""


class _Step(_Json):
    op: str
    urn: Annotated[str, Field(pattern=r"^urn:pulumi:.+::.+::.+::")]
    old_state: State | None = None
    new_state: State | None = None
    diff_reasons: list[str] | None = None


class _Digest(_Json):
    steps: list[_Step] = Field(default_factory=list)
    diagnostics: list[Diagnostic] = Field(default_factory=list)
    change_summary: dict[str, int] = Field(default_factory=dict)


@dataclass(frozen=True)
class Resource:
    urn: str
    action: Action
    old: State | None
    new: State | None
    differing: tuple[str, ...] = ()  # the inputs that its provider finds changed

    @property
    def type(self) -> str:
        return Urn(self.urn).token

    @property
    def name(self) -> str:
        return Urn(self.urn).name


@dataclass(frozen=True)
class Preview:
    """What a deploy would do. Without `has_unchanged`, the resources that stay as they are were left out."""

    resources: Sequence[Resource]
    diagnostics: Sequence[Diagnostic] = ()
    has_unchanged: bool = True

    @classmethod
    def run(cls, stack: str | None = None, project: Path | str = ".", **variables: str) -> Self:
        # A project may ask for a refresh by default, which would need the account.
        done = run_pulumi(find_pulumi(), [*COMMAND, "--refresh=false"], stack, project, variables=variables)
        if not done.stdout.strip():
            raise refusal(done.stderr)
        preview = cls.parse(done.stdout, "Pulumi's output")
        if done.returncode and not preview.errors:
            raise ClientError(f"`pulumi preview` failed:\n{done.stderr.strip()}")
        return preview

    @classmethod
    def parse(cls, content: str | bytes, source: str) -> Self:
        """Bytes may be in any of JSON's encodings. No error quotes the content, which may hold anything."""
        fix = f"save the standard output of `pulumi {' '.join(COMMAND)}`, and nothing else"
        try:
            digest = _Digest.model_validate(json.loads(content))
        except json.JSONDecodeError as error:
            cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
            problem = "is cut short" if cut else f"is not one JSON document (line {error.lineno})"
            raise ClientError(f"{source} {problem if error.doc.strip() else 'is empty'}; {fix}") from None
        except (UnicodeDecodeError, RecursionError):
            raise ClientError(f"{source} is not JSON in UTF-8 or UTF-16, or is cut short; {fix}") from None
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "the top"
            raise ClientError(f"{source} is not a Pulumi preview (see {place}); {fix}") from None
        if not (digest.steps or digest.diagnostics):
            raise ClientError(f"{source} is not a Pulumi preview, as it has no steps; {fix}")
        by_urn = defaultdict(list)
        for step in digest.steps:
            if step.op in _ACTIONS:
                by_urn[step.urn].append(step)
        resources = [_resource(steps) for steps in by_urn.values()]
        unchanged = sum(resource.action == "same" for resource in resources)
        return cls(resources, digest.diagnostics, unchanged >= digest.change_summary.get("same", 0))

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]

    @property
    def project_and_stack(self) -> tuple[str, str]:
        if not self.resources:
            self.require_success()
            raise ClientError("the preview has no resource, not even the stack itself")
        urn = Urn(self.resources[0].urn)
        return urn.project, urn.stack

    def require_success(self) -> None:
        if self.errors:
            raise ClientError(f"`pulumi preview` failed:\n{''.join(error.message for error in self.errors).strip()}")


def plain_graphs_among(resources: Sequence[Resource]) -> dict[str, str]:
    """The name of each TaskGraph outside a Pipeline, by its URN."""
    return plain_graph_names({each.urn: state.parent for each in resources if (state := each.new or each.old)})


def _resource(steps: Sequence[_Step]) -> Resource:
    """One resource from its steps, of which a replacement can have several."""
    first, *later = steps
    if first.op == "update" and any(not (step.old_state and step.old_state.delete) for step in later):
        steps = later  # with --refresh, drift is listed as an update before the step that deploys
    step = min(steps, key=lambda step: list(_ACTIONS).index(step.op))
    action = _ACTIONS[step.op]
    old = None if action in ("create", "import") else step.old_state
    return Resource(
        step.urn, action, old, None if action == "delete" else step.new_state, (*(step.diff_reasons or ()),)
    )
