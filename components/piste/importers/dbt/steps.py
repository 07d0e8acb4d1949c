"""All of a manifest's nodes as steps, which wait for each other as in `dbt build`."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from graphlib import TopologicalSorter

from piste.declare.parsing import split
from piste.declare.pipelines.expectations import NoRows
from piste.declare.pipelines.query_steps import Checks
from piste.declare.pipelines.steps import Sql, Step
from piste.graphs import find_cycle
from piste.importers.dbt.data_tests import expectations_of
from piste.importers.dbt.edits import Edits
from piste.importers.dbt.freshness import freshness_step
from piste.importers.dbt.manifest import Findings, Node
from piste.importers.dbt.models import Models
from piste.importers.dbt.properties import DYNAMIC, HONOURED, is_on
from piste.importers.names import sql_name
from piste.importers.problems import Problems
from piste.wording import nearest

# Those that dbt has applied as it compiled, and those that change nothing in what is built.
_SETTLED = """
    access alias copy_grants database docs enabled event_time group latest_version materialized meta
    on_configuration_change quoting schema static_analysis tags target_database target_schema tmp_relation_type where
"""
# Packages set these for other warehouses. dbt-snowflake reads partition_by only for Iceberg, which is refused.
_FOR_OTHER_ADAPTERS = """
    backup bind buckets clustered_by dist file_format hours_to_expiration indexes labels liquid_clustered_by
    location_root partition_by partition_expiration_days partitions require_partition_filter sort sort_type
    tblproperties unlogged
"""
# dbt does not read these for another kind of node, so they may be set for a whole folder.
_READ_BY = {
    "any": "post-hook pre-hook snowflake_warehouse",
    "view": "secure",
    "seed": "column_types delimiter quote_columns",
    "incremental": """
        batch_size begin concurrent_batches full_refresh incremental_predicates incremental_strategy lookback
        merge_exclude_columns merge_update_columns on_schema_change overwrite_columns predicates unique_key
    """,
    "snapshot": """
        check_cols dbt_valid_to_current hard_deletes invalidate_hard_deletes snapshot_meta_column_names strategy
        updated_at
    """,
    "python": """
        config_keys_defaults config_keys_used external_access_integrations imports meta_keys_defaults meta_keys_used
        packages python_version secrets use_anonymous_sproc
    """,
    "test": "error_if fail_calc limit severity warn_if",
}
_KNOWN = frozenset(" ".join([_SETTLED, _FOR_OTHER_ADAPTERS, *_READ_BY.values()]).split())
_OF_TABLES = ("automatic_clustering", "cluster_by", "transient")
_WITHOUT_THOSE = ("view", "ephemeral", "test", "seed")
_FIXES = {
    "cluster_by": "a dynamic table gets no clustering key",
    "query_tag": "a test runs under the tag of its step",
    "sql_header": "use a pre-hook",
    "store_failures": "the audit keeps five of the rows",
    "store_failures_as": "the audit keeps five of the rows",
    "transient": "a dynamic table is permanent",
}


class Order:
    """The order of dbt's nodes. `parents` has every model, seed, snapshot and source by id, without a cycle."""

    def __init__(self, parents: Mapping[str, Collection[str]]) -> None:
        self._parents = parents
        self.sorted = list(TopologicalSorter(parents).static_order())
        # Each node's descendants as bits, which keeps thousands of tests over thousands of models quick.
        self._below = dict.fromkeys(self.sorted, 0)
        for position, node in reversed(list(enumerate(self.sorted))):
            for parent in parents[node]:
                self._below[parent] |= self._below[node] | 1 << position

    def first_below(self, tested: Collection[str]) -> Iterator[str]:
        """The topmost of the nodes that descend from all of these: a failed test of them stops those."""
        common = -1 if tested else 0
        for node in tested:
            common &= self._below[node]
        while common:
            lowest = common & -common
            node = self.sorted[lowest.bit_length() - 1]
            common &= ~(lowest | self._below[node])
            yield node

    def waits(self, steps: Mapping[str, str], gates: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
        """The steps that each node waits for, looking through nodes that have none. `gates` adds steps to a node's."""
        waits: dict[str, set[str]] = {}
        for node in self.sorted:
            above = ({steps[parent]} if parent in steps else waits[parent] for parent in self._parents[node])
            waits[node] = set(gates.get(node, ())).union(*above)
        return waits


class Steps:
    """Goes on after a problem, so that all of them are found."""

    def __init__(self, models: Models, skip: Collection[str], problems: Problems) -> None:
        self._models, self._problems = models, problems
        self._nodes = nodes = models.manifest.nodes
        self._kept = self._without(skip)
        self._names: dict[str, str] = {}
        for node in self._kept:
            if node.is_built:
                with self._at(node):
                    self._names[node.unique_id] = models.places.name(node)
        parents = {key: node.depends_on.nodes for key, node in nodes.items()}
        problems.check_graph(parents, {key: node.original_file_path for key, node in nodes.items()})
        self._parents = {key: [name for name in names if name in nodes] for key, names in parents.items()}
        graph = {key: names for key, names in self._parents.items() if nodes[key].resource_type != "test"}
        graph = {key: [name for name in names if name in graph] for key, names in graph.items()}
        self._order = Order(dict.fromkeys(graph, ()) if find_cycle(graph) else graph)
        self._graph = graph

    def all(self) -> list[Step]:
        models = self._models
        Edits(models.project, self._problems).check(models.manifest, self._kept, models.code.full_refresh)
        expect, tested = self._tests()
        gates = defaultdict(list)
        for name, subjects in tested.items():
            for below in self._order.first_below(subjects):
                gates[below].append(name)
        waits = self._order.waits(self._names, gates)
        steps = self._project_hooks("on-run-start", [])
        start = [step.name for step in steps[-1:]]
        for node in self._kept:
            with self._at(node) as findings:
                if node.resource_type == "function":
                    raise ValueError("is a function, which does not carry over; deploy it, and name it in skip=")
                if name := self._names.get(node.unique_id, ""):
                    check_settings(node, findings)
                    after = sorted(waits[node.unique_id]) or start
                    steps.append(self._models.step(node, findings, after, expect[name]))
                elif node.is_ephemeral and node.compiled_code:
                    self._models.code.compiled(node, findings)
        for name, subjects in tested.items():
            above = set[str]().union(*({self._names[key]} if key in self._names else waits[key] for key in subjects))
            steps.append(Checks(name, expect=expect[name], after=sorted(above) or start))
        awaited = {name for step in steps for name in step.after}
        steps += self._project_hooks("on-run-end", [step.name for step in steps if step.name not in awaited])
        for source in (node for node in self._kept if node.resource_type == "source"):
            with self._at(source) as findings:
                steps += filter(None, [freshness_step(source, self._models.places, findings, start)])
        return steps

    def _without(self, skip: Collection[str]) -> list[Node]:
        known = {name.lower() for node in self._nodes.values() for name in (node.name, node.unique_id)}
        for name in skip:
            if name.lower() not in known:
                hint = nearest(name, known) or "; use a name that `dbt ls` prints"
                self._problems.add(self._models.manifest.file, "", f"has no {name!r}, which skip= names{hint}")
        skipped = {name.lower() for name in skip}
        return [node for key, node in sorted(self._nodes.items()) if not skipped & {node.name.lower(), key.lower()}]

    def _tests(self) -> tuple[dict[str, list[NoRows]], dict[str, set[str]]]:
        """Each step's expectations, and the nodes that are tested by each step that only tests."""
        expect: dict[str, list[NoRows]] = defaultdict(list)
        tested: dict[str, set[str]] = defaultdict(set)
        for test in (node for node in self._kept if node.resource_type == "test"):
            with self._at(test) as findings:
                check_settings(test, findings)
                sql = self._models.code.query(test, findings)
                subjects = {key for key in self._parents[test.unique_id] if key in self._graph}
                subject = self._nodes[min(subjects)] if len(subjects) == 1 else test
                name = self._names.get(subject.unique_id)
                if not name or subject.config.get("materialized") == DYNAMIC:  # its step takes no expectations
                    name = sql_name("TEST", *filter(None, (subject.source_name, subject.name)))
                    # Nodes of two packages may have one name, and sharing a step could make it wait for itself.
                    if tested.get(name, subjects) != subjects:
                        name = sql_name("TEST", subject.unique_id)
                    tested[name] = subjects
                expect[name] += expectations_of(test, sql, subject.relation_name)
        return expect, tested

    def _project_hooks(self, when: str, after: list[str]) -> list[Step]:
        manifest = self._models.manifest
        steps: list[Step] = []
        hooks = [node for node in self._kept if node.resource_type == "operation" and when in node.tags]
        # dbt runs the hooks of packages first.
        hooks.sort(key=lambda node: (node.package_name == manifest.project_name, node.package_name, node.index or 0))
        for hook in hooks:
            with self._at(hook) as findings:
                if used := manifest.mentions(hook, r"\b(?:results|schemas|database_schemas|run_query|statement)\b"):
                    findings.unsupported(
                        when, f"uses {used}, which only a run of dbt has; add a step in steps= instead"
                    )
                elif split(sql := self._models.places.moved(self._models.code.compiled(hook, findings))):
                    name = f"{when.replace('-', '_')}_{len(steps) + 1}"
                    steps.append(Sql(name, sql, after=[steps[-1].name] if steps else after))
        return steps

    @contextmanager
    def _at(self, node: Node) -> Iterator[Findings]:
        findings = Findings(self._problems, node)
        with self._problems.at(findings.file, node.name):
            yield findings


def check_settings(node: Node, findings: Findings) -> None:
    kind = str(node.config.get("materialized"))
    for key, value in node.config.items():
        if key in node.config.get("config_keys_used", ()) and key not in _FIXES:  # a Python model's own
            continue
        is_idle = key in _OF_TABLES and kind in _WITHOUT_THOSE
        if key not in _KNOWN and key not in HONOURED.get(kind, ()) and not is_idle and is_on(key, value):
            fix = _FIXES.get(key, "remove it, or move it under meta if only your macros read it")
            findings.unsupported(key, f"{value!r:.80} does not carry over; {fix}")
