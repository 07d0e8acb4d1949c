"""Resolves a query's outline against the columns of the tables that it reads. See `declare/query_outline.py`."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from piste.compile.columns.relations import (
    NOTHING,
    STREAM_COLUMNS,
    UNKNOWN,
    Further,
    Relation,
    Sources,
    doubtful,
    influence,
    merged,
)
from piste.compile.columns.scopes import Entry, Scope
from piste.sql.quoting import identifier

Outline = Mapping[str, Any]
Columns = list[tuple[str | None, Sources]]

_FLATTENED = ("SEQ", "KEY", "PATH", "INDEX", "VALUE", "THIS")


class Mistake(NamedTuple):
    line: int
    text: str


@dataclass
class _Cte:
    relation: Relation
    mistakes: dict[Mistake, None]  # they count only if it is read
    is_read: bool = False


Ctes = Mapping[str, _Cte]


def as_stream(table: Relation) -> Relation:
    return replace(table, columns=[*table.columns, *((name, NOTHING) for name in STREAM_COLUMNS)])


class Resolver:
    """Finds the sources of a query's columns.

    `table` gives the full name and the columns of a table that the query names.
    """

    def __init__(self, table: Callable[[tuple[str, ...]], tuple[str, Relation]]) -> None:
        self.mistakes: dict[Mistake, None] = {}
        self._table = table
        self._aliases: set[str] = set()  # of all that it has met in FROM

    def query(self, query: Outline, outer: Scope | None, ctes: Ctes) -> Relation:
        if "with" in query:
            ctes = dict(ctes)
            for name, names, body in query["with"]:
                with self._apart() as mistakes:
                    ctes[name] = _Cte(self._cte(name, names, body, outer, ctes), mistakes)
        return self._combined(query, outer, ctes) if "branches" in query else self._select(query, outer, ctes)

    def flowing(self, sources: Sources, flow: int) -> Sources:
        """What a use of these sources is to its expression. See `Flow`."""
        return sources if flow else influence(sources)

    @contextmanager
    def _apart(self) -> Iterator[dict[Mistake, None]]:
        before, self.mistakes = self.mistakes, {}
        yield self.mistakes
        self.mistakes = before

    def _cte(self, name: str, names: list[str], body: Outline, outer: Scope | None, ctes: Ctes) -> Relation:
        if "branches" not in body:
            return self.query(body, outer, ctes).renamed(names)
        # It may read itself, even without RECURSIVE. Each round carries the sources one column further.
        first = self.query({**body, "branches": body["branches"][:1], "order": ()}, outer, ctes)
        others = {**body, "branches": [["", {"resolved": first}], *body["branches"][1:]]}
        own = _Cte(first.renamed(names), {})
        for _ in range(len(first.columns) + 2):
            result = self.query(others, outer, {**ctes, name: own}).renamed(names)
            if not own.is_read or result == own.relation:
                break
            own = _Cte(result, {})
        return result

    def _combined(self, query: Outline, outer: Scope | None, ctes: Ctes) -> Relation:
        branches = [(how, each.get("resolved") or self.query(each, outer, ctes)) for how, each in query["branches"]]
        result = _set_operation(branches)
        scope = Scope(outer, [Entry("", "the result", result)], loose=True)
        deciding = self._sources([*query.get("filters", ()), *query.get("order", ())], scope, ctes, result.columns)
        return replace(result, rows=result.rows | deciding) if deciding else result

    def _select(self, query: Outline, outer: Scope | None, ctes: Ctes) -> Relation:
        items, sources = query.get("items", ()), query.get("from", ())
        scope = Scope(outer, loose="loose" in query or any("bracketed" in source for source in sources))
        scope.aliases = {item[0]: None for item in items if isinstance(item, list) and _is_alias(item)}
        rows: list[Sources] = []
        for source in sources:
            entry = self._entry(source, scope, ctes)
            rows += [entry.relation.rows, self._shared(source, entry, scope)]
            scope.entries.append(entry)
        columns: Columns = []
        further, rest, in_order = Further.NONE, NOTHING, True
        for item in items:
            if isinstance(item, list):
                columns.append((item[0], self._sources(item[1], scope, ctes)))
                if item[0] in scope.aliases:
                    scope.aliases[item[0]] = columns[-1][1]
            else:
                star = self._star(item, scope, ctes)
                columns += star.columns
                further, rest, in_order = max(further, star.further), rest | star.rest, in_order and star.in_order
                if "rename" in item or "replace" in item:
                    scope.aliases |= star.named
        result = Relation(columns, further, rest, in_order=in_order)
        for place, source in enumerate(sources):
            if "on" in source:
                rows.append(self._condition(source["on"], scope, place, sources, ctes))
        if clauses := [*query.get("filters", ()), *query.get("order", ())]:
            # Here a name may also be that of an item. If it is both, either may be meant.
            scope.aliases |= result.named
            rows.append(self._sources(clauses, scope, ctes, columns if in_order else None))
            rows += [influence(result.named[use[2]]) for use in clauses if _is_bare(use) and use[2] in result.named]
        if "whole_rows" in query:
            rows.append(influence(result.everything))
        elif "group_by_all" in query:
            rows.append(influence(doubtful(result.everything)))
        return Relation(columns, further, rest, merged(rows), in_order)

    def _condition(self, uses: list[Any], scope: Scope, place: int, sources: list[Outline], ctes: Ctes) -> Sources:
        """An ON sees only what has been joined so far, and perhaps nothing before a comma."""
        start = place
        while start and "on" in sources[start]:
            start -= 1
        for first in (0, start):
            scope = replace(scope, outer=scope, entries=scope.entries[first : place + 1], aliases={})
        return self._sources(uses, scope, ctes)

    def _entry(self, source: Outline, scope: Scope, ctes: Ctes) -> Entry:
        alias, label = source.get("alias", ""), ""
        if parts := source.get("table"):
            alias = alias or parts[-1]
            self._aliases.add(parts[-1])
            if len(parts) == 1 and (cte := ctes.get(parts[0])):
                label, relation, cte.is_read = identifier(parts[0]), cte.relation, True
                self.mistakes |= cte.mistakes
            else:
                label, relation = self._table(tuple(parts))
                relation = as_stream(relation) if "changes" in source else relation
        elif "query" in source:
            relation = self.query(source["query"], scope, ctes)
        elif "values" in source:
            made_from = self._sources(source["uses"], scope, ctes)
            relation = Relation([(f"COLUMN{number + 1}", made_from) for number in range(source["values"])])
        elif "flatten" in source:
            made_from = self._sources(source["flatten"], scope, ctes)
            label, relation = "FLATTEN", Relation([(name, made_from) for name in _FLATTENED], rows=influence(made_from))
        else:
            relation = Relation.unknown(self._sources(source["unknown"], scope, ctes) | UNKNOWN)
        entry = Entry(alias, label or (identifier(alias) if alias else "the subquery"), relation)
        if "names" in source:
            entry = entry._replace(relation=relation.renamed(source["names"]))
        for pivot in source.get("pivots", ()):
            self._aliases.add(entry.alias)
            pivoted = self._pivoted(pivot, Scope(scope, [entry], loose=scope.loose), ctes)
            entry = Entry(pivot["alias"] or entry.alias, f"the pivot of {entry.label}", pivoted.renamed(pivot["names"]))
        self._aliases.add(entry.alias)
        return entry

    def _pivoted(self, pivot: Outline, scope: Scope, ctes: Ctes) -> Relation:
        relation, made_from = scope.entries[0].relation, self._sources(pivot["uses"], scope, ctes)
        used = {use[2] for use in pivot["uses"] if len(use) > 2}
        kept = [column for column in relation.columns if column[0] not in used]
        if "makes" in pivot:
            columns = [*kept, *((name, made_from) for name in pivot["makes"])]
            return replace(relation, columns=columns, rows=relation.rows | influence(made_from), in_order=False)
        # The new columns are named after values.
        rows = relation.rows | influence(replace(relation, columns=kept).everything)
        return Relation(kept, Further.UNKNOWN, relation.rest | made_from, rows, in_order=False)

    def _shared(self, source: Outline, entry: Entry, scope: Scope) -> Sources:
        """Notes the columns that USING or NATURAL makes one, and gives their influence."""
        if "using" not in source and "natural" not in source:
            return NOTHING
        sides = [Scope(entries=each, loose=scope.loose) for each in (scope.entries, [entry])]
        names, compared = source.get("using", []), []
        if "natural" in source:
            left = {name for each in scope.entries for name in each.relation.named}
            names = [(name, 0) for name in entry.relation.named if name in left]
            if any(each.relation.further for each in (*scope.entries, entry)):
                compared = [doubtful(side.everything) for side in sides]
        for name, line in names:
            scope.shared.add(name)
            compared += [self._column("", name, line, replace(side, shared={name})) for side in sides]
        return influence(merged(compared))

    def _star(self, star: Outline, scope: Scope, ctes: Ctes) -> Relation:
        entries = scope.under(star["star"])
        if not entries:
            return Relation.unknown(merged(each.everything for each in scope.outwards()) or UNKNOWN)
        relations = [entry.relation for entry in entries]
        columns = [column for relation in relations for column in relation.columns]
        further, rest = max(relation.further for relation in relations), merged(each.rest for each in relations)
        in_order = all(relation.in_order for relation in relations) and not scope.shared
        if scope.loose:
            further, rest, in_order = Further.UNKNOWN, rest | doubtful(scope.everything), False
        own = Scope(entries=entries, shared=scope.shared, loose=scope.loose)
        if scope.shared and not star["star"]:
            once: Columns = [(name, own.find("", name).sources) for name in sorted(scope.shared)]
            columns = once + [column for column in columns if column[0] not in scope.shared]
        if len(star) == 1:
            return Relation(columns, further, rest, in_order=in_order)

        def existing(name: str, line: int) -> Sources:
            return self._column("", name, line, replace(own, shared={name}))

        for name, line in star.get("exclude", ()):
            existing(name, line)
        excluded = {name for name, _ in star.get("exclude", ())}
        fits = _like(star.get("ilike", "%"))
        columns = [(name, each) for name, each in columns if name is None or (name not in excluded and fits(name))]
        values = {name: self._sources(uses, scope, ctes) for name, _, uses in star.get("replace", ())}
        new_names = {name: new for name, _, new in star.get("rename", ())}
        known = {name for name, _ in columns}
        for name, line, _ in (*star.get("replace", ()), *star.get("rename", ())):
            if name not in known:
                columns.append((name, existing(name, line)))
                known.add(name)
        columns = [(new_names.get(name, name), values.get(name, each)) for name, each in columns]
        return Relation(columns, further, doubtful(rest), in_order=in_order)

    def _sources(self, uses: list[Any], scope: Scope, ctes: Ctes, items: Columns | None = None) -> Sources:
        found = []
        for use in uses:
            if len(use) > 2:
                sources = self._column(use[1], use[2], use[3], scope)
            elif "query" in use[1]:
                result = self.query(use[1]["query"], scope, ctes)
                sources = result.everything | result.rows
            elif "star" in use[1]:
                sources = self._star(use[1], scope, ctes).everything
            elif items and 0 < use[1].get("position", 0) <= len(items):
                sources = items[use[1]["position"] - 1][1]
            else:
                sources = doubtful(merged([scope.everything, *filter(None, scope.aliases.values())]))
            found.append(self.flowing(sources, use[0]))
        return found[0] if len(found) == 1 else merged(found)

    def _column(self, qualifier: str, name: str, line: int, scope: Scope) -> Sources:
        found = scope.find(qualifier, name)
        if found.problem and line:
            if self._may_mean_more(qualifier, name, scope):
                return found.sources or doubtful(merged(each.everything for each in scope.outwards()))
            self.mistakes[Mistake(line, found.problem)] = None
        return found.sources

    def _may_mean_more(self, qualifier: str, name: str, scope: Scope) -> bool:
        """Whether it could be a later item, a field of a column, or belong to a table inside a subquery."""
        if not qualifier:
            return any(name in each.aliases for each in scope.outwards())
        if any(each.under(qualifier) for each in scope.outwards()):
            return False
        return qualifier in self._aliases or not scope.find("", qualifier).problem


def _set_operation(branches: list[tuple[str, Relation]]) -> Relation:
    first = branches[0][1]
    names = [name for name, _ in first.columns]
    gathered = [[sources] for _, sources in first.columns]
    further, rest, rows, in_order = first.further, [first.rest], [first.rows], first.in_order
    for how, other in branches[1:]:
        rows.append(other.rows)
        if how.startswith("except"):
            rows.append(influence(other.everything))
        elif how.endswith("by name") or (not in_order and names == [name for name, _ in other.columns]):
            known = set(names)
            for name in (name for name in other.named if name not in known):
                gathered.append([Relation([], further, merged(rest)).sources_of(name)])
                names.append(name)
            for own, sources in zip(names, gathered, strict=True):
                sources.append(other.sources_of(own) if own else doubtful(other.everything))
            further = max(further, other.unnamed[0])
            rest.append(other.unnamed[1])
        elif in_order and other.in_order and len(names) == len(other.columns):
            for sources, (_, more) in zip(gathered, other.columns, strict=True):
                sources.append(more)
        else:
            some = doubtful(other.everything)
            for sources in (*gathered, rest):
                sources.append(some)
    columns = [(name, merged(sources)) for name, sources in zip(names, gathered, strict=True)]
    result = Relation(columns, further, merged(rest) if further else NOTHING, merged(rows), in_order)
    if any(not how.startswith("union all") for how, _ in branches[1:]):
        return replace(result, rows=result.rows | influence(result.everything))
    return result


def _is_alias(item: list[Any]) -> bool:
    """Whether the item gives a name, rather than being the column of that name."""
    name, uses = item
    return name is not None and not (len(uses) == 1 and len(uses[0]) > 2 and uses[0][2] == name)


def _is_bare(use: list[Any]) -> bool:
    return len(use) > 2 and not use[1]


def _like(pattern: str) -> Callable[[str], object]:
    pieces = (
        ".*" if piece[0] == "%" else "." if piece == "_" else re.escape(piece) for piece in re.findall("%+|.", pattern)
    )
    return re.compile("".join(pieces), re.IGNORECASE | re.DOTALL).fullmatch
