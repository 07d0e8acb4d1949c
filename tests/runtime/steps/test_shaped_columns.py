"""A transform's vector, interval, structured and geospatial columns."""

from piste import Scd2, Transform, Upsert


def test_a_table_has_the_querys_real_types(direct, sql):
    kinds = {
        "v": "vector(float, 2)",
        "y": "interval year to month",
        "d": "interval hour to second",
        "a": "array(number(5,1))",
        "o": "object(city varchar(9), tags array(int))",
        "m": "map(varchar(3), int)",
        "plain": "object",
    }
    sql(f"create table public.t (id int, {', '.join(f'{name} {kind}' for name, kind in kinds.items())})")
    sql("insert into public.t (id, v, a) select 1, [1, 2]::vector(float, 2), [1]::array(number(5,1))")
    shop = direct(Transform("mart.t", "select * from public.t", write=Upsert("id")))
    assert shop.run().error is None
    assert [row[:2] for row in sql("describe table mart.t")] == [row[:2] for row in sql("describe table public.t")]

    sql("update public.t set a = [2]::array(number(5,1))")
    assert shop.run().error is None
    assert sql("select * from mart.t") == sql("select * from public.t")

    sql("alter table public.t drop column v")
    sql("alter table public.t add column v vector(float, 3)")
    sql("update public.t set v = [1, 2, 3]::vector(float, 3)")
    assert "is VECTOR(FLOAT, 2), but the query now returns VECTOR(FLOAT, 3)" in shop.run().error
    sql("update mart.t set v = null")
    assert shop.run().error is None
    assert sql("select v from mart.t") == [([1, 2, 3],)]


def test_a_merge_sees_which_geospatial_values_changed(direct, sql):
    sql("create table public.t (id int, place geography, plan geometry)")
    sql("insert into public.t values (1, 'POINT(1 1)', null), (1, 'POINT(1 1)', null), (2, null, 'POINT(2 2)')")
    writes = {"mart.latest": Upsert("id"), "mart.versions": Scd2("id")}
    shop = direct(*(Transform(name, "select * from public.t", write=write) for name, write in writes.items()))
    assert shop.run().error is None
    sql("update public.t set place = 'POINT(3 3)' where id = 1")
    assert shop.run().error is None
    for name, rows in zip(writes, (2, 3), strict=True):
        assert sql(f"select count(*) from {name}") == [(rows,)]
        assert sql(f"select count(*) from {name} m, public.t t where st_asewkb(m.place) = st_asewkb(t.place)") == [(2,)]
    sql("insert into public.t values (2, null, 'POINT(4 4)')")
    assert shop.run().error.count("agree failed once") == 2
