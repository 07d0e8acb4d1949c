"""Keeps a stack in the account that it was deployed to, which each resource has in state."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

from piste.connection import ConnectionFailed
from piste.connection.identity import DEPLOYED_TO, require_account
from piste.connection.official import as_reported
from piste.connection.waiting import LOOPBACK


class OwnAccount:
    """Refuses an account other than the stack's own.

    `in_whole_state` gives the accounts of a resource's neighbours, for a new resource or one of an older Piste.
    """

    def __init__(
        self, move_to: str | None = None, in_whole_state: Callable[[str, bool], set[str]] = lambda *_: set()
    ) -> None:
        self._move_to, self._in_whole_state = move_to, in_whole_state
        self._names: set[str] | None = None
        self._lock = threading.Lock()

    def require(self, reached: str, urn: str, state: Mapping[str, Any] | None) -> None:
        with self._lock:
            if name := (state or {}).get(DEPLOYED_TO):
                self._names = {name}
            elif self._names is None:
                self._names = self._in_whole_state(urn, state is None)
            require_account(reached, self._names, self._move_to)

    def require_of_official(
        self, urn: str, official: Mapping[str, str], ours: Mapping[str, str], reach: Callable[[], str]
    ) -> str:
        """Refuses a place of pulumi-snowflake's that is not Piste's and the stack's. Gives the account's name.

        `reach` logs in, which is left for when names do not settle it: a platform may have yet to make Piste's user.
        """
        name = official["account"]
        are_local = official.get("host") in LOOPBACK and ours.get("host") in LOOPBACK
        ports_differ = are_local and official.get("port") != ours.get("port")
        if ports_differ or (name != as_reported(ours.get("account", "")) and name != reach()):
            raise ConnectionFailed(
                f"pulumi-snowflake's settings lead to the account {_shown(official)}, and Piste's to {_shown(ours)}; "
                "make the stack's snowflake: keys and the SNOWFLAKE_* variables name the account that Piste uses"
            )
        return self._require_named(name, urn, None, reach)

    def require_of_both(
        self,
        urn: str,
        state: Mapping[str, Any] | None,
        official: Mapping[str, str],
        ours: Mapping[str, str],
        reach: Callable[[], str],
    ) -> str:
        """Refuses unless each provider is in an account of the stack's. Gives the name of pulumi-snowflake's.

        The two differ while a stack moves, since only Piste follows a change of config before the next deploy.
        """
        own_name = as_reported(ours.get("account", ""))
        reached = self._require_named(own_name, urn, state, reach)
        if official["account"] == own_name:
            return reached
        self.require(official["account"], urn, state)
        return official["account"]

    def _require_named(self, name: str, urn: str, state: Mapping[str, Any] | None, reach: Callable[[], str]) -> str:
        try:
            self.require(name, urn, state)
        except ConnectionFailed:  # the settings may have an alias, such as the name before a rename
            self.require(name := reach(), urn, state)
        return name


def _shown(place: Mapping[str, str]) -> str:
    address = ":".join(place[part] for part in ("host", "port") if part in place)
    return " at ".join(filter(None, [place.get("account"), address]))
