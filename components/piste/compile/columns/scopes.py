"""What a name means in one SELECT. Where Snowflake's rules leave a doubt, the name is let through."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from piste.compile.columns.relations import Further, Relation, Sources, doubtful, merged
from piste.sql.quoting import identifier
from piste.wording import nearest

MAX_LISTED = 12


class Entry(NamedTuple):
    """One of the things in FROM. `label` is its name in a message."""

    alias: str
    label: str
    relation: Relation


class Found(NamedTuple):
    sources: Sources
    problem: str = ""


@dataclass
class Scope:
    outer: "Scope | None" = None
    entries: list[Entry] = field(default_factory=list)
    shared: set[str] = field(default_factory=set)  # by USING or NATURAL
    aliases: dict[str, Sources | None] = field(default_factory=dict)  # None until its item has been read
    loose: bool = False  # nothing in it is reported

    @property
    def everything(self) -> Sources:
        return merged(entry.relation.everything for entry in self.entries)

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def under(self, qualifier: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.alias == qualifier] if qualifier else self.entries

    def find(self, qualifier: str, name: str) -> Found:
        possible: list[Sources] = []
        further = Further.NONE
        for scope in self.outwards():
            entries = scope.under(qualifier)
            alias = None if qualifier else scope.aliases.get(name)
            if holders := [entry for entry in entries if name in entry.relation.named]:
                sources = holders[0].relation.named[name]
                if len(holders) > 1 or possible:
                    sources = merged([*(entry.relation.named[name] for entry in holders), *map(doubtful, possible)])
                if name in scope.shared:
                    sources |= merged(entry.relation.sources_of(name) for entry in entries)
                may_clash = len(holders) > 1 and not (qualifier or possible or scope.loose or name in scope.shared)
                return Found(sources, _ambiguous(name, holders) if may_clash and alias is None else "")
            for entry in entries:
                if more := entry.relation.unnamed[0]:
                    possible.append(entry.relation.sources_of(name))
                    further = max(further, more)
            if alias is not None:
                return Found(alias | doubtful(merged(possible)) if further is Further.UNKNOWN else alias)
            if scope.loose:
                possible.append(doubtful(scope.everything))
                further = Further.UNKNOWN
            if qualifier and entries and further:
                break
        sources = possible[0] if len(possible) == 1 else doubtful(merged(possible))
        if further is Further.UNKNOWN:
            return Found(sources)
        return Found(sources, self._missing(qualifier, name))

    def _missing(self, qualifier: str, name: str) -> str:
        entries = [entry for scope in self.outwards() for entry in scope.under(qualifier)]
        if qualifier and not entries:
            aliases = [entry.alias for scope in self.outwards() for entry in scope.entries if entry.alias]
            text = f"nothing in FROM is called {identifier(qualifier)}{nearest(qualifier, aliases)}"
            return "" if _differs_in_case(qualifier, aliases) else text
        known = [column for entry in entries for column in entry.relation.named]
        if not qualifier:
            earlier = [alias for alias, sources in self.aliases.items() if sources is not None]
            known += earlier if nearest(name, earlier) or _differs_in_case(name, earlier) else []
        labels = " or ".join(dict.fromkeys(entry.label for entry in entries))
        return no_column(name, labels or "the query", known)


def no_column(name: str, holder: str, known: list[str]) -> str:
    """The problem, or nothing if the name may be right."""
    if _differs_in_case(name, known):
        return ""
    names = [identifier(column) for column in dict.fromkeys(known)]
    listed = ", ".join(names[:MAX_LISTED]) + (", ..." if len(names) > MAX_LISTED else "")
    hint = nearest(name, names) or (f"; there are {listed}" if names else "")
    return f"there is no column {identifier(name)} in {holder}{hint}"


def _differs_in_case(name: str, known: list[str]) -> bool:
    """Then it is right in an account that has QUOTED_IDENTIFIERS_IGNORE_CASE."""
    return name.upper() in map(str.upper, known)


def _ambiguous(name: str, holders: list[Entry]) -> str:
    """Nothing for a table that other code may have altered."""
    sure = [entry for entry in holders if entry.relation.further is not Further.UNKNOWN]
    if len(sure) < 2:
        return ""
    options = [f"{identifier(entry.alias)}.{identifier(name)}" for entry in sure if entry.alias]
    fix = f"write {' or '.join(options)}" if options else "give each an alias, and say which"
    return f"{identifier(name)} is ambiguous, since {' and '.join(entry.label for entry in sure)} have it; {fix}"
