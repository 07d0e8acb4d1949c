"""The stand-in takes nothing that the official provider would not, and touches no other account."""

import inspect
import itertools
import shutil
import types
import typing

import pulumi
import pytest
from pulumi.runtime.proto import provider_pb2 as pb

from piste.cli import environment
from piste.stand_in.base import Block
from piste.stand_in.server import CONFIG, TYPES, StandIn
from tests.support.engine import encoded, stand_in
from tests.support.stack import Context, Refused

pytestmark = pytest.mark.local_only


def leaves(annotation):
    """The plain types in an annotation, ours or the SDK's; a list gives `list` and what it holds."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return set(map(type, arguments))
    if origin is typing.Annotated:
        return leaves(arguments[0])
    found = set(itertools.chain.from_iterable(map(leaves, arguments))) if origin else {annotation}
    return (found | {list} if origin in (list, typing.get_origin(typing.Sequence)) else found) - {types.NoneType}


def official_inputs(arguments):
    """By name on the wire: the types that the SDK takes, and whether it requires the property."""
    import pulumi_snowflake

    names = vars(pulumi_snowflake) | vars(pulumi.output) | vars(inspect.getmodule(arguments))
    hints, parameters = typing.get_type_hints(arguments.__init__, names), inspect.signature(arguments).parameters
    return {
        wire: (leaves(hints[name]), parameters[name].default is inspect.Parameter.empty)
        for name, wire in pulumi._types.input_type_py_to_pulumi_names(arguments).items()
    }


def assert_within(model, arguments):
    official = official_inputs(arguments)
    ours = {field.alias: field for field in model.model_fields.values()}
    assert {name for name, (_, required) in official.items() if required} <= {
        name for name, field in ours.items() if field.is_required()
    }
    for name, field in ours.items():
        wanted, kinds = official[name][0], leaves(field.annotation)
        if blocks := [kind for kind in kinds if issubclass(kind, Block)]:
            [nested] = filter(pulumi._types.is_input_type, filter(inspect.isclass, wanted))
            assert_within(blocks[0], nested)
        else:
            assert kinds == wanted & {str, int, bool, list}, name


@pytest.mark.parametrize("kind", TYPES)
def test_every_property_is_one_of_the_sdks(kind):
    import pulumi_snowflake

    official = getattr(pulumi_snowflake, kind.__name__)
    assert repr(kind.token()) in inspect.getsource(official._internal_init)
    assert_within(kind, getattr(pulumi_snowflake, f"{kind.__name__}Args"))
    source = inspect.getsource(inspect.getmodule(official))
    assert "This resource is deprecated" not in source
    assert ("Preview Feature" in source) == bool(kind.preview_feature)
    assert kind.preview_feature in inspect.getsource(pulumi_snowflake.ProviderArgs)


def test_every_setting_is_one_of_the_sdks():
    import pulumi_snowflake

    assert set(CONFIG) <= set(pulumi._types.input_type_py_to_pulumi_names(pulumi_snowflake.ProviderArgs).values())


@pytest.mark.parametrize(
    ("token", "inputs", "message"),
    [
        ("table:Table", {"name": "T"}, "does not implement snowflake:index/table:Table, only AccountRole"),
        ("database:Database", {"name": "D", "isTransient": True}, "does not implement isTransient of a Database"),
        ("warehouse:Warehouse", {"name": "W", "autoResume": True}, "autoResume: Input should be 'true' or 'false'"),
        ("externalAccessIntegration:ExternalAccessIntegration", {}, "to snowflake:previewFeaturesEnabled"),
        ("accountRole:AccountRole", {"name": "a.b"}, "'a.b' is not a name of one part"),
        ("grantAccountRole:GrantAccountRole", {"roleName": "R"}, "exactly one of parent_role_name, user_name"),
        (
            "grantPrivilegesToAccountRole:GrantPrivilegesToAccountRole",
            {"accountRoleName": "R", "privileges": ["USAGE"], "onAccount": True, "alwaysApply": True},
            "does not implement alwaysApply",
        ),
    ],
)
def test_it_refuses_what_it_does_not_implement(token, inputs, message):
    request = pb.CheckRequest(urn=f"urn:pulumi:dev::shop::snowflake:index/{token}::x", news=encoded(inputs))
    with pytest.raises(Refused, match=message):
        StandIn().Check(request, Context())


@pytest.mark.parametrize(
    "given", [{"organizationName": "a", "accountName": "b"}, {"host": "a.invalid"}, {"profile": "a"}]
)
def test_it_refuses_settings_for_another_account_without_connecting(given, monkeypatch):
    monkeypatch.setattr("piste.provider.account.connect", lambda *_, **__: pytest.fail("it connected"))
    monkeypatch.setenv("SNOWFLAKE_HOST", "127.0.0.1")
    monkeypatch.setenv("SNOWFLAKE_ACCOUNT", "local")
    with pytest.raises(Refused, match=r"for a real account run `eval"):
        stand_in(given)


def test_it_refuses_another_account_that_answers_on_loopback(settings, monkeypatch):
    monkeypatch.setattr("piste.stand_in.server._LOCAL_ACCOUNT", "NOT_THIS_ONE")
    with pytest.raises(Refused, match="another answered"):
        stand_in(settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"account": "local-local"}, "refuses snowflake:account"),
        ({"account": None}, "ignores SNOWFLAKE_ACCOUNT"),
        ({"password": None, "privateKey": "key"}, "set snowflake:authenticator SNOWFLAKE_JWT"),
        ({"password": "wrong"}, "Incorrect username or password"),
    ],
)
def test_it_logs_in_when_configured_and_only_as_the_official_plugin_would(settings, monkeypatch, change, message):
    monkeypatch.setenv("SNOWFLAKE_ACCOUNT", "local")
    with pytest.raises(Refused, match=message):
        stand_in({name: value for name, value in (settings | change).items() if value})


def test_it_is_found_only_in_the_local_environment(account, tmp_path, monkeypatch):
    local = environment.applied(environment.for_local_account(tmp_path, account.connection_parameters(), tmp_path))
    [program] = tmp_path.rglob(environment.STAND_IN)
    assert program.is_relative_to(local["PULUMI_HOME"])
    assert shutil.which(environment.STAND_IN, path=local["PATH"]) != str(program)
    for variable in ("PULUMI_HOME", environment.FOLDER_VARIABLE):
        monkeypatch.setenv(variable, local[variable])
    assert "PULUMI_HOME" not in environment.applied(environment.for_real_account(tmp_path))


def delete_all(engine):
    for urn, saved in reversed(engine.state.items()):
        engine.plugin.Delete(pb.DeleteRequest(urn=urn, properties=saved.properties), Context())


def test_tags_and_policies_are_made_granted_changed_and_dropped(engine, name, database, sql):
    import pulumi_snowflake as snowflake

    def program(shown, values):
        place = {"database": database, "schema": "PUBLIC", "comment": "It's ours"}
        arguments, role = [{"name": "V", "type": "VARCHAR(20)"}], snowflake.AccountRole("role", name=name).name
        mask = snowflake.MaskingPolicy(
            "mask", name="M", arguments=arguments, return_data_type="VARCHAR(20)", body=f"'{shown}'", **place
        )
        rows = snowflake.RowAccessPolicy("rows", name="R", arguments=arguments, body="v = 'a'", **place)
        tag = snowflake.Tag(
            "tag", name="T", allowed_values=values, masking_policies=[mask.fully_qualified_name], **place
        )
        for kind, each in {"MASKING POLICY": mask, "ROW ACCESS POLICY": rows, "TAG": tag}.items():
            on = {"object_type": kind, "object_name": each.fully_qualified_name}
            snowflake.GrantPrivilegesToAccountRole(
                kind, account_role_name=role, privileges=["APPLY"], on_schema_object=on
            )
        on = {"schema_name": f"{database}.PUBLIC"}
        snowflake.GrantPrivilegesToAccountRole("schema", account_role_name=role, privileges=["USAGE"], on_schema=on)
        return role

    engine.up(lambda: program("*", ["a"]))
    assert sorted(row[1] for row in sql(f"show grants to role {name}")) == ["APPLY", "APPLY", "APPLY", "USAGE"]
    engine.up(lambda: program("#", ["b"]))
    sql("create table t (v varchar(20) with tag (t = 'b')) as select 'secret'")
    assert sql("select v from t") == [("#",)]
    sql("drop table t")
    sql("alter masking policy m set body -> v")
    engine.refresh()
    engine.up(lambda: program("#", ["b"]))
    assert sql("describe masking policy m")[0][3] == "'#'"
    delete_all(engine)
    assert sql("show tags in schema public") == sql("show masking policies in schema public") == []


def test_integrations_for_email_and_a_webhook_are_made_mended_and_dropped(engine, name, settings, sql):
    import pulumi_snowflake as snowflake

    def program(*recipients):
        url = "https://hooks.slack.com/services/SNOWFLAKE_WEBHOOK_SECRET"
        snowflake.Execute(
            "slack",
            execute=f"create notification integration {name}_S type = webhook enabled = true webhook_url = '{url}'",
            revert=f"drop integration {name}_S",
        )
        return snowflake.EmailNotificationIntegration(
            "mail", name=name, enabled=True, allowed_recipients=recipients
        ).name

    engine.plugin = stand_in(settings | {"previewFeaturesEnabled": "snowflake_email_notification_integration_resource"})
    engine.up(lambda: program("a@example.com"))
    sql(f"alter notification integration {name} set enabled = false")
    engine.refresh()
    engine.up(lambda: program("b@example.com"))
    assert {("ENABLED", "true"), ("ALLOWED_RECIPIENTS", "b@example.com")} <= {
        (row[0], row[2]) for row in sql(f"describe integration {name}")
    }
    assert [row[1] for row in sql(f"show integrations like '{name}%'")] == ["EMAIL", "WEBHOOK"]
    delete_all(engine)
    assert sql(f"show integrations like '{name}%'") == []
