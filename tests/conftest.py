"""Keeps every test offline, and registers the shared fixtures of tests/support."""

import gc
import mimetypes
import os
import signal

import hypothesis

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["SNOWFLAKE_CONFIG_PATH"] = os.devnull
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["PULUMI_SKIP_UPDATE_CHECK"] = "true"
os.environ["PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"] = "true"
os.environ["PISTE_QUERY_CACHE"] = "off"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its threads spin in each process that imports numpy
os.environ["GOGC"] = "400"  # Pulumi's commands are too short to gain from collecting
# Past any proxy, which also spares the connector a search of the environment for each request.
os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

gc.set_threshold(50_000)
mimetypes.knownfiles.clear()  # the connector reads them all again at each PUT

# Nothing is timed, and no run depends on an earlier one.
hypothesis.settings.register_profile(
    "piste",
    max_examples=int(os.environ.get("PISTE_TEST_EXAMPLES", "100")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("piste")

pytest_plugins = [
    "tests.support.accounts",
    "tests.support.aws",
    "tests.support.command_line",
    "tests.support.deployed_objects",
    "tests.support.paths",
    "tests.support.pipelines",
    "tests.support.pulumi_project",
    "tests.support.roles",
    "tests.support.selection",
    "tests.support.shops",
]


def pytest_collection_finish():
    gc.freeze()  # all that is there by now stays, so the collector need not walk it
