"""A test deploys a second version over the first."""

import pytest

from piste import Append, Load, Transform
from piste.client import ClientError


def names(piste, what):
    return sorted(row["name"] for row in piste.sql(f"show {what}"))


@pytest.fixture
def version(piste, write):
    def deploy(*lines):
        head = ["import pulumi", "from piste import *", "place = {'database': 'LOCAL'}"]
        return piste.deploy(project=write({"Pulumi.yaml": "name: shop", "__main__.py": "\n".join([*head, *lines])}))

    return deploy


def test_steps_are_updated_renamed_and_removed(piste):
    load = Load("raw.orders", files="*.csv", columns={"id": "int"})
    piste.deploy([load, Transform("mart.gone", "select 1 as id", allow_data_loss=True)])
    piste.put({"a.csv": "id\n1\n"})
    piste.run()
    renamed = Load("raw.sales", files="*.csv", columns={"id": "int", "v": "string"}, renamed_from="raw.orders")
    with pytest.warns(UserWarning, match="MART.GONE is dropped with its rows"):
        piste.deploy([renamed])
    piste.put({"b.csv": "id,v\n2,x\n"})
    assert piste.run().outcomes == {"raw.sales": "succeeded"}
    piste.assert_rows("raw.sales", [(1, None), (2, "x")])
    assert (names(piste, "tables in schema raw"), names(piste, "tables in schema mart")) == (["SALES"], [])


def test_a_loss_is_refused_before_anything_changes(piste):
    piste.deploy([Transform("mart.log", "select 1 as id", write=Append())])
    with pytest.raises(ClientError, match=r"(?s)allow_data_loss=True.*overwrites the rows .* MART\.LOG"):
        piste.deploy([Load("mart.new", files="*.csv", columns={"id": "int"}), Transform("mart.log", "select 2 as id")])
    piste.run()
    assert (names(piste, "tables in schema mart"), piste.rows("mart.log")) == (["LOG"], [{"id": 1}])


@pytest.mark.parametrize("again", [1, 2])  # the second starts from the first one's deploy, which must be as it was
def test_a_replacement_removes_the_old_object_unless_it_is_retained(piste, version, again):
    def formats(n):
        return (
            f"FileFormat('raw.a{n}', resource_name='a', **place)",
            f"FileFormat('raw.b{n}', resource_name='b', opts=pulumi.ResourceOptions(retain_on_delete=True), **place)",
        )

    version(*formats(1))
    version(*formats(2))
    assert names(piste, "file formats in schema raw") == ["A2", "B1", "B2"]
    version()
    assert names(piste, "file formats in schema raw") == ["B1", "B2"]


def test_a_child_follows_the_alias_of_its_parent(piste, version):
    def component(name, aliases):
        return (
            f"parent = pulumi.ComponentResource('my:index:Part', '{name}', opts=pulumi.ResourceOptions({aliases}))",
            f"Table('raw.t', resource_name='{name}-t', columns={{'id': 'int'}}, **place,",
            "      opts=pulumi.ResourceOptions(parent=parent))",
        )

    version(*component("old", ""))
    [before] = piste.sql("show tables in schema raw")
    version(*component("new", "aliases=[pulumi.Alias(name='old')]"))
    assert piste.sql("show tables in schema raw") == [before]


def test_a_platform_is_updated(piste, version):
    version("Platform('shop', warehouse=Warehouse('xsmall'))")
    version("Platform('shop', warehouse=Warehouse('small'))")
    assert [row["size"] for row in piste.sql("show warehouses like 'SHOP_WH'")] == ["Small"]
