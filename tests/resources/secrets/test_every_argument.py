"""One marked secret, through every argument. The arguments come from signatures, so a new one is covered."""

import inspect
import json
from datetime import timedelta
from pathlib import Path

import pulumi
import pytest

import piste
from piste import DeclarationError, Load, Pipeline, Procedure, Sql, Task, TaskGraph, Transform, importers
from piste.declare.outputs import STAND_INS, is_waiting, resolved
from piste.declare.query_cache import query_cache
from tests.resources.secrets.programs import DECLARED, arguments_of, run_program
from tests.support import keys

HOUR = timedelta(hours=1)
MARK = "zq7marked"
VALID, INVALID = f"{MARK}_T0ken", f"{MARK}'.a.b.c.{MARK} (\"{'x9' * 50}{MARK}"
IMPORTERS = {
    f"{module}.{name}": function
    for module in importers.__all__
    for name in ("read", "pipeline")
    if (function := getattr(getattr(importers, module), name, None))
}


@pytest.mark.parametrize("name", [*DECLARED, *IMPORTERS])
def test_secret_config_that_was_read_as_plain_text_is_refused(name):
    kind, said = (DECLARED | IMPORTERS)[name], []

    def program():
        for secret in (VALID, INVALID):
            shapes = [secret, f"select '{secret}' from", f"{secret!r}", [secret], {"k": secret}, {secret: "int"}]
            for argument in arguments_of(kind):
                for value in (*shapes, Path(secret)):
                    with pytest.raises(DeclarationError) as refused:
                        kind(**{argument: value})
                    said.append((argument, str(refused.value)))

    assert run_program(program, {"shop:token": VALID, "shop:odd": INVALID}).error == ""
    assert len(said) == 14 * len(arguments_of(kind))
    for argument, message in said:
        assert f"{argument}= holds the value of the secret config 'shop:" in message
        assert "secrets=" in message and MARK not in message.lower()


def dataset(**options):
    package = piste.Package("p", [piste.Entity("e", {"id": "int"}, key="id")])
    return piste.Dataset("d", package, database="D", bucket="bucket", storage_integration="S3", **options)


def required(name):
    """Valid arguments, as few as will do."""
    place, columns = {"name": "s.x", "database": "D"}, {"columns": {"id": "int"}}
    packages = {"packages": piste.Package("p", [piste.Entity("e", {"id": "int"})])}
    return {
        "Pipeline": lambda: place | {"name": "p", "steps": [Sql("s", "select 1")]},
        "Platform": lambda: {"name": "p"},
        "Dataset": lambda: {"name": "d", "storage_integration": "S3"} | packages,
        "Replication": lambda: {"name": "r", "dataset": dataset(), "tables": {"items": "e"}},
        "Schema": lambda: place | {"name": "s"},
        "Table": lambda: place | columns,
        "Stream": lambda: place | {"on": "s.t"},
        "Grants": lambda: place | {"name": "g", "to": "R", "on": []},
        "Procedure": lambda: place | {"handler": "f", "body": "def f(s): ...", "external_access_integrations": "I"},
        "TaskGraph": lambda: place | {"name": "g", "schema": "s", "tasks": {"t": Task("select 1")}},
        "Python": lambda: {
            "name": "s",
            "module": Path(__file__),
            "handler": "hosted",
            "external_access_integrations": "I",
        },
        "Load": lambda: {"name": "s.x", "files": "*.csv"} | columns,
        "Xml": lambda: {"row": "r"},
        "Checks": lambda: {"name": "s", "expect": piste.NoRows("n", "select 1")},
        "S3Access": lambda: {"role_arn": "arn:aws:iam::123456789012:role/r", "locations": "s3://bucket/"},
        "ServiceUser": lambda: {"public_key": keys.public("first")},
        "Ending": lambda: {"name": "e", "on_success": "select 1"},
        "Entity": lambda: {"name": "e"} | columns,
        "Package": lambda: {"name": "p", "members": [piste.Entity("e", {"id": "int"})]},
        "Email": lambda: {"to": "oncall@example.com"},
        "Webhook": lambda: {"integration": "slack"},
        "Overdue": lambda: {"after": HOUR},
        "FixedWidth": lambda: {"widths": [1]},
        "Range": lambda: {"column": "id", "min": 0},
        "RowCount": lambda: {"min": 0},
        "Function": lambda: {"name": "f", "returns": "int", "sql": "1"},
        "Definitions": lambda: place | {"name": "d", "members": piste.Function("s.f", returns="int", sql="1")},
        "StoredProcedure": lambda: {"name": "f", "sql": "begin return 1; end"},
        "TableFunction": lambda: {"name": "f", "sql": "select 1"} | columns,
        **dict.fromkeys(("Stage", "FileFormat", "Sequence"), lambda: place),
    }.get(name, lambda: by_name(DECLARED[name]))()


def by_name(kind):
    values = {"name": "x", "database": "D", "sql": "select 1", "expr": "0 0 * * *", "returns": "int", "type": "int"}
    values |= dict.fromkeys(("column", "columns", "key", "by", "step", "values", "regex", "file", "pattern"), "id")
    values |= dict.fromkeys(("table", "of", "stream", "entity"), "t") | dict.fromkeys(("interval", "within"), HOUR)
    values |= dict.fromkeys(("condition", "conditions"), piste.HasData("s.t")) | {"pipeline": {}, "members": []}
    parameters = inspect.signature(kind).parameters
    needed = (name for name in parameters if parameters[name].default is inspect.Parameter.empty)
    return {name: values[name] for name in needed if name in values}


def hosted(declared):
    """Puts a declaration where its outputs are used."""
    if isinstance(declared, Task):
        TaskGraph("g", database="D", schema="s", tasks={"t": declared})
    elif isinstance(declared, piste.S3Access | piste.ServiceUser):
        piste.Platform("p", **{"storage" if isinstance(declared, piste.S3Access) else "service_user": declared})
    elif is_waiting(declared):
        pulumi.export("declared", resolved(declared).apply(repr))
    elif hasattr(declared, "warehouse") and not isinstance(declared, pulumi.Resource):
        Pipeline("p", database="D", steps=[declared])


def shape_for(kind, argument):
    parameter = inspect.signature(kind).parameters.get(argument)
    annotation = str(parameter.annotation) if parameter else ""
    if "Mapping" in annotation and argument not in ("platform", "upstream", "tasks"):
        return lambda output: {"k": output}
    return (lambda output: [output]) if "Sequence" in annotation else lambda output: output


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize("name", DECLARED)
def test_an_output_that_holds_a_secret_is_refused_or_encrypted(name):
    kind = DECLARED[name]
    assert run_program(lambda: hosted(kind(**required(name)))).error == "", "give it valid arguments in required()"
    makers = [
        (lambda: pulumi.Output.secret(VALID), {}),
        (lambda: pulumi.Output.secret(INVALID), {}),
        (lambda: pulumi.Output.concat("s.", VALID), {"shop:token": VALID}),
    ]
    for argument in arguments_of(kind):
        for make, config in makers:

            def program(argument=argument, make=make):
                hosted(kind(**required(name) | {argument: shape_for(kind, argument)(make())}))

            outcome = run_program(program, config)
            bodies = [
                [
                    each.get("body"),
                    each.get("config"),
                    [(t["sql"], t.get("when")) for t in each.get("tasks", {}).values()],
                ]
                for each in outcome.inputs.values()
            ]
            assert MARK not in f"{outcome.error} {outcome.plain_state} {bodies}".lower(), (argument, outcome.error)


@pytest.mark.parametrize(
    "declare",
    [
        lambda it: Pipeline("p", database="D", steps=[Sql("s", "select :k")], parameters={"k": it}),
        lambda it: Pipeline("p", database="D", steps=[Sql("s", "select :k")], run_values={"k": it}),
        lambda it: Pipeline("p", database="D", steps=[Transform("s.t", it.apply("select 1 as {}".format))]),
        lambda it: TaskGraph("g", database="D", schema="s", tasks={"t": Task(it.apply("select '{}'".format))}),
        lambda it: TaskGraph("g", database="D", schema="s", tasks={"t": Task("select 1")}, config={"k": it}),
        lambda it: Procedure("s.p", database="D", language="sql", body=it),
        lambda it: Procedure(**required("Procedure"), secrets={"token": it}),
    ],
)
def test_the_refusal_of_a_secret_output_names_the_safe_way(declare):
    error = run_program(lambda: declare(pulumi.Output.secret(VALID))).error
    assert error.startswith("DeclarationError") and "is a secret" in error and "as secrets=" in error
    assert query_cache().get(f"select 1 as {VALID}") is None


def test_a_file_of_sql_is_searched_before_it_is_parsed(tmp_path):
    (file := tmp_path / "q.sql").write_text(query := f"select 1 as {VALID}")
    error = run_program(lambda: Transform("s.t", file), {"shop:token": VALID}).error
    assert "q.sql holds the value of the secret config 'shop:token'" in error and MARK not in error
    assert query_cache().get(query) is None


@pytest.mark.parametrize(
    ("key", "secret", "text", "is_refused"),
    [
        ("shop:k", "dev", "dev", False),
        ("shop:k", "true", "true", False),
        ("shop:k", "password", "select password from users", False),
        ("shop:k", "password", "password", True),
        ("shop:k", "password", "k = 'password'", True),
        ("shop:k", "1234", "limit 1234", False),
        ("shop:k", "1234", 1234, True),
        ("shop:k", "ab12", "Bearer ab12", True),
        ("shop:k", "ab12", "slab123", False),
        ("shop:k", "it's a/secret", "k = 'it''s a/secret'", True),
        ("shop:k", "it's a/secret", "?k=it%27s%20a%2Fsecret", True),
        ("shop:k", json.dumps({"login": {"password": "hunter2!x"}}), "a hunter2!x", True),
        ("shop:k", json.dumps({"login": {"password": "hunter2!x"}}), "login", False),
        ("snowflake:warehouse", "COMPUTE_WH", "COMPUTE_WH", False),
        ("snowflake:password", "COMPUTE_WH", "COMPUTE_WH", True),
    ],
)
def test_a_short_or_ordinary_secret_counts_only_where_it_stands_alone(key, secret, text, is_refused):
    def program():
        Load("s.t", files="*.csv", columns={"password": "string"})
        piste.Returned("s", equals=text)

    assert ("secret config" in run_program(program, {key: secret}).error) == is_refused


def test_a_full_name_that_holds_secret_config_is_encrypted():
    def program():
        piste.Stream("s.x", database="D", on=piste.Table("s.t", database="D", columns={"id": "int"}))

    outcome = run_program(program, {"shop:database": "D.S.T"})
    assert outcome.inputs["s.x"]["on"] == "D.S.T" and "D.S.T" not in outcome.plain_state


@pytest.mark.parametrize(
    "declare",
    [
        lambda it: piste.Schema("s", database=it, opts=pulumi.ResourceOptions(import_="D.S")),
        lambda it: piste.Platform("p", database=it),
        lambda it: piste.Platform("p", warehouse=it),
        lambda it: piste.Platform("p", reader=it),
    ],
)
def test_a_secret_name_is_refused_where_others_would_put_it_in_an_id(declare):
    outcome = run_program(lambda: declare(pulumi.Output.secret(VALID)), preview=True)
    assert "as plain text in an id" in outcome.error and MARK not in f"{outcome.error} {outcome.inputs}".lower()


def test_each_stand_in_is_for_an_argument_that_exists():
    kinds = {base.__name__: base for kind in DECLARED.values() for base in kind.__mro__}
    assert [
        (name, each) for name in STAND_INS for each in STAND_INS[name] if each not in arguments_of(kinds[name])
    ] == []


def test_a_replications_rejects_are_withheld_from_its_datasets_reader():
    outcome = run_program(lambda: piste.Replication("r", dataset=dataset(reader="ANALYST"), tables={"items": "e"}))
    grants = outcome.inputs["r-withheld-from-reader"]
    assert (grants["to"], grants["withheld"]) == ("ANALYST", True)
    assert {"D.PISTE.ROLLUP_REJECTS", "D.PISTE_R.AUDIT"} <= {each["name"] for each in grants["on"]}
