"""A stack with each type of resource, each kind of step and each of Piste's own tables."""

from datetime import timedelta
from pathlib import Path

import pulumi
import pulumi_snowflake as snowflake

import piste

HERE = Path(__file__).parent
BUCKET = "s3://acme-changes/shop/"

storage = piste.S3Access("arn:aws:iam::123456789012:role/snowflake", [BUCKET])
platform = piste.Platform("acme", storage=storage, reader_schemas=["mart"])
place = {"database": platform.database, "role": platform.deployer}

lake = piste.Stage("lake.prices", **place)
batches = piste.Sequence("lake.batches", **place)
bells = piste.Table("lake.bells", columns={"id": "int"}, comment="Rung by hand", **place)

orders = piste.Load(
    "raw.orders",
    files="orders_*.csv",
    columns={"id": "int", "customer": "string", "total": "number(12,2)"},
    tolerate=1,
    expect=[piste.NotNull("customer")],
)
prices = piste.Load("raw.prices", files="prices_*.csv", columns={"price": "int"}, stage=lake, keep_files=True)
new_orders = piste.Changes("raw.new_orders", of=orders, append_only=True)
shop = piste.Pipeline(
    "shop",
    platform=platform,
    trigger=piste.Cron("0 3 * * *"),
    streams=[new_orders],
    steps=[
        orders,
        prices,
        piste.Transform("mart.seen", "select id from raw.new_orders", write=piste.Append()),
        piste.Sql("count", "select count(*) from raw.orders", after=[orders]),
        piste.Python("greet", HERE / "greet.py"),
    ],
)
report = piste.Pipeline(
    "report", platform=platform, trigger=piste.Cron("0 3 * * *"), upstream=[shop], steps=[piste.Sql("one", "select 1")]
)
alerts = piste.Pipeline(
    "alerts",
    platform=platform,
    trigger=piste.OnChange(piste.HasData(piste.Changes("lake.rung", of="lake.bells"))),
    steps=[piste.Sql("one", "select 1")],
    opts=pulumi.ResourceOptions(depends_on=[bells]),
)

gov = {"database": platform.database, "schema": piste.Schema("gov", **place).qualified_name.apply(lambda _: "GOV")}
hide = snowflake.MaskingPolicy(
    "hide",
    name="HIDE",
    arguments=[{"name": "V", "type": "VARCHAR"}],
    return_data_type="VARCHAR",
    body="case when is_role_in_session('ACME_DEPLOYER') then v else '***' end",
    **gov,
)
owner = snowflake.Tag("owner", name="OWNER", **gov)
mail = snowflake.Execute(
    "mail",
    execute="create notification integration piste_email type = email enabled = true",
    revert="drop integration piste_email",
)
usable = [
    snowflake.GrantPrivilegesToAccountRole(
        f"apply-{each._name}",
        account_role_name=platform.deployer,
        privileges=["APPLY"],
        on_schema_object={"object_type": kind, "object_name": each.fully_qualified_name},
    )
    for kind, each in (("MASKING POLICY", hide), ("TAG", owner))
]
usable.append(
    snowflake.GrantPrivilegesToAccountRole(
        "use-mail",
        account_role_name=platform.deployer,
        privileges=["USAGE"],
        on_account_object={"object_type": "INTEGRATION", "object_name": "PISTE_EMAIL"},
        opts=pulumi.ResourceOptions(depends_on=[mail]),
    )
)
people = piste.Pipeline(
    "people",
    platform=platform,
    notify=[piste.Email("oncall@example.com")],
    steps=[
        piste.Function("crm.twice", arguments={"n": "int"}, returns="int", sql="n * 2"),
        piste.Transform(
            "crm.people",
            "select crm.twice(1) as id, 'ann@example.com' as email",
            columns={
                "id": piste.Column("int", not_null=True),
                "email": piste.Column("string", mask=hide.fully_qualified_name),
            },
            comment="One row a person",
            cluster_by="id",
            retention=timedelta(days=1),
            tags={owner.fully_qualified_name: "sales"},
            grants={"select": [snowflake.AccountRole("analyst", name="ANALYST").name]},
        ),
    ],
    opts=pulumi.ResourceOptions(depends_on=usable),
)

customers = piste.Entity("customers", {"id": "int", "name": "string"})
items = piste.Entity("items", {"id": "int", "sku": "string"})
members = [
    customers,
    items,
    piste.View("names", "select name from customers"),
    piste.Function("gross", arguments={"net": "number(12,2)"}, returns="number(14,3)", sql="net * 1.2"),
]
data = piste.Dataset(
    "data", piste.Package("sales", members), platform=platform, database=platform.database, bucket=BUCKET
)
checked = piste.Dataset("checked", piste.Package("sales", [customers]), database=data.database, create_entities=False)
replica = piste.Replication("replica", dataset=data, tables={"items": items}, trigger=piste.Manual(), set_aside=True)

# Once all else is there.
original = pulumi.Output.all(shop.handle, report.handle, alerts.handle, people.handle, replica.handle)[0]
piste.Pipeline("trial", database="local", clone_of=original, steps=[piste.Sql("one", "select 1")])
