"""Runs in dbt's own environment: one dbt command for each line of input, so that dbt is imported once."""

import gc
import json
import sys

gc.set_threshold(500_000)  # most of what dbt makes stays

from dbt.cli.main import dbtRunner  # noqa: E402

for line in sys.stdin:
    done = dbtRunner().invoke([*json.loads(line), "--log-level", "none", "--log-level-file", "none"])
    results = getattr(done.result, "results", [])
    statuses = {result.node.name: [result.status, result.message] for result in results}
    print(json.dumps({"error": done.exception and str(done.exception), "nodes": statuses}), flush=True)
gc.freeze()
