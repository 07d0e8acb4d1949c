"""A YAML mapping whose values know their file and key, and which reports the keys that nothing has read."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from piste.importers.problems import Problems
from piste.wording import nearest

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EMPTY: tuple[object, ...] = (None, "", [], {})


class Entry(NamedTuple):
    file: str
    key: str
    value: Any


class Settings:
    """Keys ignore case. Variables are filled in when a value is read, so a setting that is not used needs none."""

    def __init__(self, place: Entry, problems: Problems, render: Callable[[str], str]) -> None:
        self.file, self.key = place.file, place.key
        self._problems, self._render = problems, render
        self._entries: dict[str, Entry] = {}
        self._asked: dict[str, str] = {}
        self._first: dict[str, list[Entry]] = {}
        if place.value is not None and not isinstance(place.value, dict):
            problems.add(place.file, place.key, "is not a mapping; write its settings as key: value")
            return
        for key, value in (place.value or {}).items():
            if key.lower() in self._entries:
                problems.add(self.file, self._path(key), "is there twice, in different cases; keep one")
            self._entries[key.lower()] = Entry(self.file, self._path(key), value)

    def over(self, defaults: "Settings", *alternatives: str, joined: Collection[str] = ()) -> "Settings":
        """Takes what it lacks from `defaults`. Of `alternatives`, it takes none if it has one of its own.

        The lists in `joined` get the items of both.
        """
        self._first = {key: defaults._listed(key) for key in joined if self.has(key)}
        own = {key: entry for key, entry in self._entries.items() if entry.value is not None}
        hidden = {key.lower() for key in alternatives} if any(map(self.has, alternatives)) else set()
        self._entries = {key: entry for key, entry in defaults._entries.items() if key not in hidden} | own
        return self

    def entry(self, key: str) -> Entry:
        self._asked[key.lower()] = key
        return self._entries.get(key.lower()) or Entry(self.file, self._path(key), None)

    def has(self, key: str) -> bool:
        return self.entry(key).value not in _EMPTY

    def follows(self, key: str) -> bool:
        """Whether it has this setting, and the caller has not asked to go on without it."""
        return self.has(key) and not self._problems.ignores(*self.entry(key)[:2])

    def names(self) -> list[str]:
        return [entry.key.removeprefix(f"{self.key}.") for entry in self._entries.values()]

    def text(self, key: str, default: str = "") -> str:
        entry = self.entry(key)
        return default if entry.value is None else self._text(entry, default)

    def required(self, key: str) -> str:
        if not self.has(key):
            self.wrong(key, "is missing; add it, or copy the file again if it is cut off")
        return self.text(key)

    def texts(self, key: str) -> list[str]:
        return [text for entry in self._listed(key) if (text := self._text(entry, ""))]

    def flag(self, key: str, default: bool = False) -> bool:
        return _FLAGS[self.choice(key, _FLAGS, str(default).lower())]

    def choice(self, key: str, choices: Collection[str], default: str) -> str:
        text = self.text(key) or default
        if found := next((choice for choice in choices if choice.lower() == text.lower()), None):
            return found
        self.wrong(key, f"is {text!r:.60}{nearest(text, choices) or '; use one of ' + ', '.join(choices)}")
        return default

    def number(self, key: str) -> int | None:
        text = self.text(key)
        if text.isdecimal() and len(text) < 16:
            return int(text)
        if text:
            self.wrong(key, f"is {text!r:.60}; write a whole number")
        return None

    def child(self, key: str) -> "Settings":
        return Settings(self.entry(key), self._problems, self._render)

    def children(self, key: str) -> list["Settings"]:
        return [Settings(entry, self._problems, self._render) for entry in self._listed(key)]

    def at(self, key: str = "") -> AbstractContextManager[None]:
        return self._problems.at(*self.entry(key)[:2]) if key else self._problems.at(self.file, self.key)

    def wrong(self, key: str, message: str) -> None:
        self._problems.add(*self.entry(key)[:2], message)

    def unsupported(self, key: str, message: str) -> None:
        self._problems.unsupported(*self.entry(key)[:2], message)

    def warn(self, key: str, message: str) -> None:
        self._problems.warn(*self.entry(key)[:2], message)

    def refuse(self, **reasons: str) -> None:
        """Reports each of these keys that has a value."""
        for key, reason in reasons.items():
            if self.has(key):
                self.unsupported(key, reason)

    def close(self, harmless: str = "") -> None:
        """Reports the keys that were not asked for, except the `harmless` ones, which change no row."""
        self._asked |= {key.lower(): key for key in harmless.split()}
        for key, entry in self._entries.items():
            if key not in self._asked and entry.value not in _EMPTY:
                hint = nearest(key, self._asked.values()) or "; remove it"
                self._problems.unsupported(entry.file, entry.key, f"is not a setting that Piste has{hint}")

    def _path(self, key: str) -> str:
        return f"{self.key}.{key}" if self.key else key

    def _listed(self, key: str) -> list[Entry]:
        """Each item goes by its name if it has one, or else by its number from 1."""
        file, path, value = self.entry(key)
        first = self._first.get(key, [])
        if not isinstance(value, list):
            return [] if value is None else [*first, Entry(file, path, value)]
        names = (item.get("name") if isinstance(item, dict) else None for item in value)
        labels = (name if isinstance(name, str) else number for number, name in enumerate(names, 1))
        return first + [Entry(file, f"{path}.{label}", item) for label, item in zip(labels, value, strict=True)]

    def _text(self, entry: Entry, default: str) -> str:
        with self._problems.at(entry.file, entry.key):
            if not isinstance(entry.value, str):
                raise ValueError("is not a single value; write one, in quotes if it has a colon or brackets")
            return self._render(entry.value)
        return default
