"""A platform whose deployer was given USAGE and CREATE SCHEMA in one grant, without the grant option."""

from unittest import mock

import pytest

from piste import Platform
from piste.resources.account_objects import AccountObjects

pytestmark = pytest.mark.local_only


def in_one_grant(made, deployer, database, **_):
    made.grant("deployer-database", deployer, ["USAGE", "CREATE SCHEMA"], "DATABASE", database)


@pytest.mark.parametrize("has_runner", [False, True])
def test_the_deployer_can_use_its_database_throughout_the_upgrade(engine, name, sql, act_as, has_runner):
    def program():
        return Platform(name, runner=f"{name}_OWN" if has_runner else None).database

    def create(*arguments, real=engine.plugin.Create):
        used.append(act_as(f"{name}_DEPLOYER")(f"use database {name}"))
        return real(*arguments)

    sql(f"create role {name}_OWN")
    with mock.patch.object(AccountObjects, "grant_deploying", in_one_grant):
        engine.up(program)
    used = []
    with mock.patch.object(engine.plugin, "Create", create):
        engine.up(program)
    assert len(used) == 1
    engine.refresh()
    engine.up(program)
    assert engine.changed == []
    act_as(f"{name}_DEPLOYER")(f"grant usage on database {name} to role {name}_OWN")
