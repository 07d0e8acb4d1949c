"""Each limit in the manual is the one in the code."""

import pkgutil
import re
from datetime import timedelta

from tests.docs.pages import text_of

UNITS = {"MB": 10**6, "GB": 10**9, "MiB": 2**20, "GiB": 2**30}
WITHOUT_A_CONSTANT = {"A line or a record"}
CONSTANTS = {
    "Steps": "declare.pipelines.pipeline.MAX_STEPS",
    "A pipeline's name": "declare.pipelines.pipeline.MAX_NAME_LENGTH",
    "A step's SQL": "declare.parsing.MAX_SQL_BYTES",
    "Columns of a step": "declare.pipelines.table_steps.MAX_COLUMNS",
    "Tags set on a table and its columns": "declare.properties.MAX_TAGS",
    "A step's return value": "runtime.steps.statements.MAX_RETURN_BYTES",
    "An error in the audit": "contract.audit.MAX_ERROR_LENGTH",
    "Tables in a database with tags that a step with computed names looks at": "runtime.policy_search.MAX_TAGGED",
    "A procedure's code": "resources.procedure.MAX_CODE_BYTES",
    "Tasks in a `TaskGraph`": "specs.task_graph.MAX_TASKS",
    "Parents or children of a task in a `TaskGraph`": "specs.task_graph.MAX_EDGES",
    "Numbers that a deploy draws to bring a `Sequence` to its `start`": "provider.kinds.sequence.MAX_SKIPPED",
    "Tables, views, streams or sequences in a database that is cloned": "provider.account.SHOW_LIMIT",
    "Streams in a trigger": "declare.pipelines.on_change.MAX_STREAMS",
    "Upstream pipelines": "declare.pipelines.pipeline.MAX_UPSTREAMS",
    "Channels in `notify=`": "declare.pipelines.pipeline.MAX_CHANNELS",
    "Addresses in an `Email`": "declare.pipelines.notifications.MAX_RECIPIENTS",
    "`retries`": "declare.pipelines.pipeline.MAX_RETRIES",
    "`timeout`": "declare.model.MAX_TIMEOUT_DAYS",
    "Tables that a step reads and can still be left out": "contract.guards.MAX_NAMES",
    "Windows in a backfill": "client.pipelines.backfills.MAX_WINDOWS",
    "Names and deliveries in an unload": "client.corrections.unloads.MAX_NAMES",
    "Text in a run's parameters": "client.pipelines.requests.MAX_TEXT_BYTES",
    "Runs in `piste history`": "client.pipelines.history.MAX_RUNS",
    "Steps in a [page](graphs.md#the-page) of `piste graph`": "reports.drawing.page.MAX_STEPS",
    "Edges in such a page": "reports.drawing.page.MAX_EDGES",
    "Links between columns in it": "reports.drawing.page_data.MAX_LINKS",
    "Files in a run": "runtime.files.claiming.MAX_FILES_PER_RUN",
    "A file in a stage": "contract.claims.MAX_FILE_BYTES",
    "Files in one `piste put`": "client.pipelines.uploads.MAX_FILES",
    "Files in one `piste replay`": "client.pipelines.replays.MAX_FILES",
    "Lines above a CSV header": "contract.csv_lines.MAX_LINES_ABOVE_HEADER",
    "A CSV header": "runtime.steps.reading.delimited.MAX_HEADER_LENGTH",
    "An archive, packed": "runtime.files.archives.MAX_PACKED_BYTES",
    "An archive, unpacked": "runtime.files.archives.MAX_UNPACKED_BYTES",
    "Entries of an archive": "runtime.files.archives.MAX_ENTRIES",
    "A path in an archive": "runtime.files.archives.MAX_PATH_BYTES",
    "Rows that `piste infer` reads": "importers.inference.samples.MAX_ROWS",
    "Text that `piste infer` reads": "importers.inference.samples.MAX_CHARACTERS",
    "Changes in a transaction": "contract.datasets.transactions.MAX_CHANGES",
    "A transaction as JSON": "contract.datasets.transactions.MAX_BYTES",
    "An idempotency key": "contract.datasets.transactions.MAX_KEY_LENGTH",
    "References in a nested query": "client.datasets.selections.MAX_REFERENCES",
    "Depth of a nested query": "client.datasets.filters.MAX_DEPTH",
    "Values in a nested query's filters": "client.datasets.filters.MAX_VALUES",
    "Tables of a `Replication`": "declare.datasets.replication.MAX_TABLES",
    "Rows of a [batch](queries.md#batches) that cannot be split": "client.queries.batches.MAX_ROWS",
    "Rows in the table of `piste sql`": "cli.rows.MAX_TABLE_ROWS",
    "A file": "importers.files.MAX_FILE_BYTES",
    "Entries of a folder": "importers.folders.MAX_FILES",
    "Levels of YAML": "importers.files.MAX_NESTING",
    "Problems in one error": "importers.problems.MAX_SHOWN",
    "A VaultSpeed zip, packed": "importers.vaultspeed.export.MAX_ZIP_BYTES",
    "A VaultSpeed zip, unpacked": "importers.vaultspeed.export.MAX_UNPACKED_BYTES",
    "Entries of a VaultSpeed zip or folder": "importers.vaultspeed.export.MAX_ENTRIES",
    "A dbt manifest": "importers.dbt.manifest.MAX_BYTES",
    "A dbt seed, compressed": "importers.dbt.seeds.MAX_PACKED_BYTES",
    "Batches since a microbatch's `begin`": "importers.dbt.microbatch.MAX_BATCHES",
    "The Markdown of `piste diff`": "reports.review.sections.MAX_CHARACTERS",
    "Sampled rows of each change in a table, in `piste compare`": "client.comparisons.compare.MAX_SAMPLE",
    "A sampled value": "client.comparisons.row_queries.MAX_VALUE_LENGTH",
    "Expected rows that differ only in columns with `approx` or `ANY`": "testing.comparing.MAX_LOOSE_ROWS",
    "A request": "local.hosting.server.MAX_REQUEST_BYTES",
    "Statements inside statements": "local.core.session.MAX_NESTING",
    "Scripting blocks inside blocks": "local.scripting.parser.MAX_DEPTH",
    "Results kept for `RESULT_SCAN` and async queries": "local.core.history.KEPT_RESULTS",
    "The size of those results": "local.core.history.KEPT_BYTES",
    "Query history": "local.core.history.RETENTION",
    "Statements that time travel can refer to": "local.core.history.STATEMENTS_KEPT",
    "Replaced and deleted rows that one table keeps for time travel": "local.core.old_rows.MAX_OLD_ROWS",
    "Dropped objects kept for `UNDROP`, with those inside them": "local.core.dropping.MAX_DROPPED",
    "Dropped versions of one name": "local.core.dropping.MAX_OF_ONE_NAME",
    "Runs in one move of the clock": "local.tasks.travel.MAX_RUNS",
    "A staged file, uncompressed": "local.files.scanning.MAX_FILE_BYTES",
    "The last part of a staged file's name": "local.files.locations.MAX_NAME_BYTES",
    "Rows of a `COPY` that fail inside a function such as `TO_DATE`": "local.files.copy_into.MAX_FAILED_EXPRESSIONS",
    "Loads that `VALIDATE` knows": "local.files.copy_reports.JOBS_KEPT",
    "JavaScript's processor time, for a call or for 2,048 rows": "local.javascript.runner.CPU_SECONDS",
    "JavaScript's memory": "local.javascript.runner.MEMORY_BYTES",
}


def number_in(limit):
    digits, unit = re.match(r"(\d+(?:,\d{3})*) ?(\w*)", limit).groups()
    return int(digits.replace(",", "")) * UNITS.get(unit, 1)


def constant(path):
    value = pkgutil.resolve_name(f"piste.{path}")
    return value.days if isinstance(value, timedelta) else value


def test_each_limit_is_the_one_in_the_code():
    rows = re.findall(r"^\| (?!What )(.+?) \| (.+) \|$", text_of("limits"), re.M)
    stated = [(what, number_in(limit)) for what, limit in rows if what not in WITHOUT_A_CONSTANT]
    assert stated == [(what, constant(path)) for what, path in CONSTANTS.items()]
