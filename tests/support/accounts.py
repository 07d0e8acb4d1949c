"""The account that a test runs on: a local one, or with `--connection NAME` a real one from connections.toml.

Tests share one account, and each has a scratch database in it. A test that moves the clock takes an account of its own,
which `database`, `sql`, `connect` and `deploy` then use too:

    @pytest.mark.own_account
    @pytest.mark.starts_at("2030-03-08T00:00Z")
    def test_a_week(account, deploy):
        deploy(...)
        account.clock.advance(timedelta(days=7))
"""

import atexit
import uuid
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest

START = "2030-01-01T00:00Z"
ENGINES = []  # of the local accounts that are open in this process


def pytest_addoption(parser):
    parser.addoption("--connection", metavar="NAME", help="run on this account from connections.toml")


def pytest_runtest_setup(item):
    if item.get_closest_marker("local_only") and item.config.getoption("--connection"):
        pytest.skip("only for the local account")


def open_connection(account, **overrides):
    import snowflake.connector

    return snowflake.connector.connect(
        **{**account.connection_parameters(), **overrides}, log_imported_packages_in_telemetry=False
    )


class RealAccount:
    def __init__(self, name):
        self.name = name
        with open_connection(self) as connection:
            self.warehouse = connection.warehouse

    def connection_parameters(self):
        return {"connection_name": self.name}


def settings_for(account):
    """As for a new user, they name no warehouse."""
    parameters = account.connection_parameters()
    if "connection_name" in parameters:
        return {"connectionName": parameters["connection_name"]}
    names = ("account", "user", "password", "host", "port", "protocol")
    return {name: str(parameters[name]) for name in names}


@cache
def warm_workers():
    """Procedure workers for all accounts to share, since starting them takes seconds. Each call logs in afresh."""
    from piste.local.procedures.pool import WorkerPool

    pool = WorkerPool()
    atexit.register(pool.close)
    return pool


@contextmanager
def local_account(folder, **options):
    from piste.local.account import LocalAccount

    with LocalAccount(folder, **options) as local:
        local.engine.services["workers"] = warm_workers()
        ENGINES.append(local.engine)
        try:
            yield local
        finally:
            ENGINES.remove(local.engine)


@pytest.fixture(scope="session")
def shared_account(request, tmp_path_factory):
    """For fixtures that outlive a test. Tests ask for `account`."""
    if name := request.config.getoption("--connection"):
        yield RealAccount(name)
        return
    with local_account(tmp_path_factory.mktemp("account")) as local:
        yield local


@pytest.fixture(scope="session")
def shared_administrator(shared_account):
    with open_connection(shared_account) as connection:
        yield connection


@pytest.fixture
def account(request, tmp_path_factory):
    if not request.node.get_closest_marker("own_account"):
        yield (shared := request.getfixturevalue("shared_account"))
        if hasattr(shared, "clock"):
            ahead = shared.clock.now() - datetime.now(UTC)
            assert ahead < timedelta(minutes=1), "the shared clock was moved; mark that test own_account"
        return
    if request.config.getoption("--connection"):
        pytest.skip("a real account's clock cannot be moved")
    start = request.node.get_closest_marker("starts_at")
    with local_account(tmp_path_factory.mktemp("own_account")) as local:
        local.clock.advance_to(datetime.fromisoformat(start.args[0] if start else START))
        yield local


@pytest.fixture
def administrator(request, account):
    if not request.node.get_closest_marker("own_account"):
        yield request.getfixturevalue("shared_administrator")
        return
    with open_connection(account) as connection:
        yield connection


@pytest.fixture
def settings(account):
    """The provider's settings for the account."""
    return settings_for(account)


@pytest.fixture
def database(administrator):
    """The name of a scratch database, dropped after the test."""
    name = f"PISTE_TEST_{uuid.uuid4().hex[:12].upper()}"
    administrator.cursor().execute(f"create database {name}")
    yield name
    administrator.cursor().execute(f"drop database if exists {name}")


@pytest.fixture
def connect(account, database):
    """Opens connections in the scratch database. Keyword arguments go to the connector."""
    with ExitStack() as stack:

        def connect(**overrides):
            connection = open_connection(account, **{"database": database, "schema": "PUBLIC", **overrides})
            stack.callback(connection.close)
            return connection

        yield connect


@pytest.fixture
def sql(connect):
    """Runs a statement, always in the same session, and gives its rows."""
    connection = connect()
    return lambda text, params=None: connection.cursor().execute(text, params).fetchall()


@pytest.fixture
def snowpark(connect):
    from snowflake.snowpark import Session

    with Session.builder.configs({"connection": connect()}).create() as session:
        yield session
