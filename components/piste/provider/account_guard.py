"""The resource that keeps pulumi-snowflake out of another account when no program runs.

It depends on all that a component makes with that provider. Pulumi deletes it before those, and not them if it
refuses. A refresh reads all resources at once, so there it is the failure of the preview that keeps state as it is.
With no preview, the provider asks the guards in state as it starts.
"""

import os
from collections.abc import Callable

from piste.connection.identity import DEPLOYED_TO
from piste.connection.official import official_place
from piste.provider.clones.kind import refuse_switch
from piste.provider.diff import Change, differences
from piste.provider.errors import DeployError
from piste.provider.lifecycle import Properties, Saved
from piste.specs.base import CLONE, GUARDED_CONFIG
from piste.urns import Urn

_ID = "account"


class AccountGuard:
    """Answers as `Lifecycle` does. Its input is the `snowflake:` config that the other provider has in state.

    `checked` takes the place that pulumi-snowflake will log in to, and the guard's state. It gives that account's
    name, or refuses.
    """

    def __init__(self, checked: Callable[[Urn, dict[str, str], Properties | None], str]) -> None:
        self._checked = checked

    def check(self, urn: Urn, olds: Properties, news: Properties) -> Properties:
        if olds:  # a platform's other resources cannot tell that it has become a clone, or is one no longer
            refuse_switch(repr(urn.name.removesuffix("-account")), olds.get(CLONE), news.get(CLONE))
        return _inputs(news)

    def diff(self, urn: Urn, state: Properties, news: Properties) -> tuple[dict[str, Change], list[str]]:
        is_same = not any(differences(_inputs(state), _inputs(news)))
        return {} if is_same else {GUARDED_CONFIG: "UPDATE"}, []

    def summary(self, urn: Urn, state: Properties, news: Properties) -> str:
        return ""

    def deploy(self, urn: Urn, news: Properties, state: Properties | None, *, preview: bool) -> Saved:
        return Saved("", news, (state or {}) | news) if preview else self._saved(urn, news, state)

    def refresh(self, urn: Urn, state: Properties) -> Saved:
        return self._saved(urn, _inputs(state), state)

    def adopt(self, urn: Urn, identity: str) -> Saved:
        raise DeployError("an account guard cannot be imported; `pulumi up` makes it")

    def delete(self, urn: Urn, state: Properties) -> None:
        self.refresh(urn, state)

    def _saved(self, urn: Urn, inputs: Properties, state: Properties | None) -> Saved:
        outputs = (state or {}) | inputs
        if place := official_place(inputs[GUARDED_CONFIG], os.environ):  # with none, it will refuse to log in
            outputs[DEPLOYED_TO] = self._checked(urn, place, state)
        return Saved(_ID, inputs, outputs)


def _inputs(properties: Properties) -> Properties:
    clone = {CLONE: True} if properties.get(CLONE) else {}
    return {GUARDED_CONFIG: properties.get(GUARDED_CONFIG, {}), **clone}
