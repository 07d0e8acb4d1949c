"""A stack with each type of resource, each kind of step and each of Piste's own tables."""

from pathlib import Path

import pulumi

import piste

HERE = Path(__file__).parent
BUCKET = "s3://acme-changes/shop/"

platform = piste.Platform("acme", storage=piste.S3Access("arn:aws:iam::123456789012:role/snowflake", [BUCKET]))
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

original = pulumi.Output.all(shop.handle, report.handle, alerts.handle, replica.handle)[0]  # once all else is there
piste.Pipeline("trial", database="local", clone_of=original, steps=[piste.Sql("one", "select 1")])
