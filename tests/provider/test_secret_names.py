"""A name that a program gave as a secret stays out of warnings and of state."""

import json

import pytest
from pulumi.runtime.proto import provider_pb2 as pb

from piste.provider.server import Provider
from piste.provider.wire import Secrets

URN = "urn:pulumi:dev::shop::piste:index:Table::orders"


@pytest.mark.parametrize("database", ["data", "DATA", '"Data lake"'])
def test_a_loss_is_named_without_its_secret_database(database):
    said, secrets = [], Secrets(properties={"database"})
    provider = Provider({}, lambda urn, message: said.append(message))

    def check(name, olds=None):
        news = secrets.encode({"database": database, "name": name, "columns": {"id": "int"}, "allow_data_loss": True})
        return provider.Check(pb.CheckRequest(urn=URN, olds=olds, news=news), None).inputs

    check("raw.other", check("raw.data_log"))
    [warning] = said
    assert warning.startswith("allow_data_loss=True accepts this:\n  a new name drops the table RAW.DATA_LOG ")
    assert database.strip('"').upper() not in warning.upper().replace("DATA_LO", "")


PROGRAM = """
from piste import Grants

database = GIVEN
orders = Load("raw.orders", files="*.csv", columns={"id": "int"})
Pipeline("shop", database=database, warehouse=WAREHOUSE, streams=[Changes("raw.fresh", of=orders)],
         steps=[orders, Transform("mart.a", "select id from raw.fresh", write=Append())])
job = Procedure("public.job", database=database, language="sql", arguments={"n": "int"}, body="begin return 1; end")
Grants("use", database=database, to="PUBLIC", on=[(job, ["usage"])])
"""


def showing(project, database):
    return [each["urn"] for each in project.state() if database.lower() in json.dumps(each).lower()]


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.local_only
def test_a_secret_database_is_nowhere_in_state(project, database, sql):
    project.pulumi("config", "set", "--secret", "database", input=database.lower())
    project.write_program(PROGRAM.replace("GIVEN", 'pulumi.Config().require_secret("database")'))
    project.up()
    assert showing(project, database) == []
    assert "[secret].PUBLIC.JOB(NUMBER)" in [each.get("id") for each in project.state()]
    assert "PUBLIC" in str(sql("show grants on procedure public.job(number)"))
    assert project.preview("--refresh") == {}
    project.piste("run", "shop")


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.local_only
def test_a_refresh_takes_a_secret_database_out_of_the_state_that_showed_it(project, database):
    project.write_program(PROGRAM.replace("GIVEN", "DATABASE"))
    project.up()
    project.write_program(PROGRAM.replace("GIVEN", "pulumi.Output.secret(DATABASE)"))
    assert "run `pulumi refresh` next" in project.pulumi("up", "--yes", "--skip-preview").output
    project.pulumi("refresh", "--yes", "--skip-preview")
    assert showing(project, database) == []
    assert project.preview() == {}
