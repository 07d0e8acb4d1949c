"""The session of each task: its query tag, and the parameters of its pipeline and its step."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import unquote

from piste.contract import query_tags
from piste.contract.descriptions import Description
from piste.contract.query_tags import QUERY_TAG
from piste.declare.pipelines.pipeline import Pipeline
from piste.declare.pipelines.sessions import CHANGING_RESULTS, Value
from piste.declare.pipelines.steps import Step

D = TypeVar("D", bound=Description)


@dataclass(frozen=True)
class TaskSession:
    tag: str  # without the step and the run
    settings: dict[str, Value]

    @classmethod
    def of(cls, pipeline: Pipeline, owner: str, step: Step | None = None) -> "TaskSession":
        """`owner` is the stack's mark. Piste's own tasks take no time limit, which could cost a run its record."""
        sessions = [pipeline.session, step.session if step else {}]
        own = {key: value for each in sessions for key, value in query_tags.members(each.get(QUERY_TAG, "")).items()}
        stack = unquote(owner.partition("stack=")[2].removesuffix("]"))
        settings = {name: value for each in sessions for name, value in each.items() if name != QUERY_TAG}
        tag = query_tags.tagged(json.dumps(own), stack=stack, pipeline=pipeline.name)
        return cls(tag, settings if step else _changing_results(settings))

    def parameters(self, step: str) -> dict[str, Value]:
        return self.settings | {QUERY_TAG: query_tags.of_task(self.tag, step)}

    def added_to(self, description: D) -> D:
        return replace(description, query_tag=self.tag, session=_changing_results(self.settings))


def _changing_results(settings: Mapping[str, Value]) -> dict[str, Value]:
    return {name: settings[name] for name in sorted(settings) if name in CHANGING_RESULTS}
