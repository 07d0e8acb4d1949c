"""A node's SQL and hooks, checked for what compiling has frozen in them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from piste.declare.parsing import split
from piste.declare.sources import Select
from piste.importers.dbt.manifest import BUILT, SILENT, Findings, Manifest, Node
from piste.importers.dbt.places import Places

_CLOCK = r"\b(?:run_started_at|modules\.datetime\.\w+\.(?:now|utcnow|today))\b"
_FETCH = r"\b(?:run_query|statement|get_single_value|get_column_values|get_query_results_as_dict)\b"
_QUERY_OF_THIS = re.compile(r"\{%-?\s*(set\s+\w+|call\b[^%]*)\s*-?%\}((?!\{%-?\s*end(set|call)).)*\bthis\b", re.DOTALL)
# What star() and union_relations() of dbt_utils write for a table that is not there.
_NO_COLUMNS = re.compile(r"/\* No columns were returned\.|keep SQLFluff happy\. \*/\s*\*")
_RELATION = re.compile(r"""\{\{-?\s*(?:this|(ref|source)\(((?:\s*(?:'[^']*'|"[^"]*")\s*,?)+)\s*\))\s*-?\}\}""")


class Code:
    def __init__(self, manifest: Manifest, full_refresh: Manifest | None, places: Places) -> None:
        self._manifest, self.full_refresh, self._places = manifest, full_refresh, places
        self._named: dict[tuple[str, ...], list[Node]] = defaultdict(list)
        for node in manifest.nodes.values():
            if node.resource_type == "source":
                self._named["source", node.source_name, node.name].append(node)
            elif node.resource_type in BUILT and not node.is_ephemeral:
                self._named["ref", node.name].append(node)
                self._named["ref", node.package_name, node.name].append(node)

    def compiled(self, node: Node, findings: Findings) -> str:
        if node.compiled_code is None:
            raise ValueError("has no compiled SQL; run `dbt compile` without --select or --exclude")
        frozen = self._manifest.mentions(node, _CLOCK)
        if self._manifest.invocation_id and self._manifest.invocation_id in node.compiled_code:
            findings.unsupported("invocation_id", "would be that of the compile in every run; use :run_id")
        if frozen:
            findings.unsupported(
                frozen.rpartition(".")[2], "would be the time of the compile in every run; use current_timestamp()"
            )
        if "where false limit 0" in node.compiled_code and not any(
            "where false" in code for code in self._manifest.jinja_of(node)
        ):
            findings.unsupported("empty", "was compiled with --empty, so it reads no rows; compile without that")
        if _NO_COLUMNS.search(node.compiled_code):
            findings.unsupported(
                "star", "found no columns, and so selects all; build what it reads with `dbt run`, and compile again"
            )
        return node.compiled_code

    def query(self, node: Node, findings: Findings, home: str | None = None) -> str:
        return self._one(self.compiled(node, findings), home)

    def first_query(self, node: Node, findings: Findings) -> str | None:
        """What an incremental model runs while it has no table, if that is another query."""
        uses_it = "macro.dbt.is_incremental" in node.depends_on.macros
        if not (uses_it or self._manifest.mentions(node, r"\bis_incremental\b")):
            return None
        if self.full_refresh is None:
            findings.unsupported(
                "is_incremental",
                "a manifest has only one of its two branches; also run "
                "`dbt compile --full-refresh --target-path target/full`, and pass full_refresh='target/full'",
            )
            return None
        other = self.full_refresh.nodes.get(node.unique_id)
        if not (other and other.compiled_code) or (other.raw_code, other.path) != (node.raw_code, node.path):
            raise ValueError(f"is missing or different in {self.full_refresh.file}; compile both with one target")
        if _relations_read(self.full_refresh, other) != _relations_read(self._manifest, node):
            raise ValueError(f"reads other tables in {self.full_refresh.file}; compile both again")
        if not self._jinja.issuperset(_jinja_in(self.full_refresh, other)):
            raise ValueError(f"has another macro or ephemeral model in {self.full_refresh.file}; compile both again")
        if node.path in (found.parts for found in Select.parse(other.compiled_code).references):
            raise ValueError(
                f"reads its own table in {self.full_refresh.file}; compile that one with --full-refresh or, "
                "if the model sets full_refresh=false, while its table does not exist"
            )
        if other.compiled_code == node.compiled_code:
            findings.unsupported(
                "is_incremental",
                "was false in both manifests, so each run would write all rows again; "
                f"build the model once with `dbt run --select {node.name}`, and compile again",
            )
            return None
        if fetch := self._fetch_from_own_table(node):
            findings.unsupported(
                fetch,
                "reads the model's table as dbt compiles, so each run would start from that same value; "
                "use a subquery, as in (select max(updated_at) from {{ this }})",
            )
        return self._one(other.compiled_code)

    def hooks(self, node: Node, key: str, findings: Findings) -> list[str]:
        """A node's hooks as SQL. dbt leaves them as Jinja, of which only the names of relations can be filled in."""

        def relation(call: re.Match[str]) -> str:
            arguments = [quoted[1:-1] for quoted in re.findall(r"""'[^']*'|"[^"]*\"""", call[2] or "")]
            found = self._named.get((call[1], *arguments), []) if call[1] else [node]
            return found[0].relation_name or call[0] if len(found) == 1 else call[0]

        statements = []
        for hook in node.config.get(key) or ():
            sql = SILENT.sub("", str(hook.get("sql", "") if isinstance(hook, dict) else hook))
            sql = _RELATION.sub(relation, sql)
            if jinja := re.search(r"\{[{%#].*", sql):
                findings.unsupported(key, f"has {jinja[0]!r:.80}; only this, ref() and source() carry over in a hook")
            else:
                statements += split(self._places.moved(sql))
        return statements

    def _fetch_from_own_table(self, node: Node) -> str | None:
        """The macro by which a model's Jinja asks its own table, as for the latest time that it has."""
        fetch = self._manifest.mentions(node, _FETCH)
        if not (fetch and self._manifest.mentions(node, r"\bthis\b")):
            return None
        is_in_sql = node.path in (found.parts for found in Select.parse(node.compiled_code or "").references)
        return fetch if not is_in_sql or any(map(_QUERY_OF_THIS.search, self._manifest.jinja_of(node))) else None

    @cached_property
    def _jinja(self) -> set[str]:
        macros, nodes = self._manifest.macros.values(), self._manifest.nodes.values()
        return {macro.macro_sql for macro in macros} | {node.raw_code for node in nodes}

    def _one(self, sql: str, home: str | None = None) -> str:
        statements = split(self._places.moved(sql, home))
        if len(statements) != 1:
            raise ValueError(f"compiles to {len(statements)} statements; it needs one SELECT")
        return statements[0]


def _relations_read(manifest: Manifest, node: Node) -> set[str | None]:
    names = (name for reader in _with_ephemerals(manifest, node) for name in reader.depends_on.nodes)
    return {manifest.nodes[name].relation_name for name in names if name in manifest.nodes}


def _jinja_in(manifest: Manifest, node: Node) -> Iterator[str]:
    for each in _with_ephemerals(manifest, node):
        yield from manifest.jinja_of(each)


def _with_ephemerals(manifest: Manifest, node: Node) -> list[Node]:
    """All that went into a node's SQL."""
    return [node, *filter(None, (manifest.nodes.get(cte.id) for cte in node.extra_ctes))]
