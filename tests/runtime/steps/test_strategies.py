"""Each strategy against a plain model, on random rows. PISTE_TEST_SEED picks other ones."""

from collections import Counter
from datetime import date, timedelta
from random import Random

from piste import Load, Overwrite, Scd2, Transform
from piste.sql.quoting import literals
from tests.support.in_process import Runner
from tests.support.sweeps import EXHAUSTIVE, SEED
from tests.support.write_model import STRATEGIES, Table

COLUMNS = {"a": "int", "b": "string", "at": "date", "value": "string"}
DAY_ZERO = date(2026, 1, 1)


def random_rows(random, count, now, null_times=False):
    times = [*range(now, now + 6), *[None] * null_times]
    keys = [(1, "x"), (1, "y"), (2, "x"), (1, None), (None, "x")]
    return [(*random.choice(keys), random.choice(times), random.choice(["p", "q", None])) for _ in range(count)]


def dated(row):
    return (*row[:2], None if row[2] is None else DAY_ZERO + timedelta(row[2]), row[3])


def csv(rows):
    return "".join(",".join("" if v is None else str(v) for v in row) + "\n" for row in [COLUMNS, *map(dated, rows)])


def rows_of(shop, name, runs):
    """The table in the model's terms. `runs` gathers the number of the run that each step's start belongs to."""

    def plain(value):
        return (value - DAY_ZERO).days if type(value) is date else runs.get(value, value)

    rows = shop.sql(f"select * from t.{name}")
    if isinstance(STRATEGIES[name], Scd2):
        assert [row[6] for row in rows] == [row[5] is None for row in rows]
    return Counter(tuple(map(plain, row[:6])) for row in rows)


def taking_part(models, names):
    """After the first run, each kind of input goes to the strategies that treat it in a way of their own."""
    return models if EXHAUSTIVE or not names else {name: models[name] for name in names.split()}


def check_run(shop, runner, models, succeeds, now, runs):
    errors = runner.run(*(f"t.{name}" for name in models))
    starts = [start for (start,) in shop.sql("select started_at from piste_shop.audit") if start not in runs]
    runs |= {start + timedelta(microseconds=delivery): now for start in starts for delivery in range(2)}
    assert {step[2:] for step in errors} == {name for name in models if not succeeds[name]}, errors
    for name, model in models.items():
        assert rows_of(shop, name, runs) == Counter(model.rows), f"{name} in run {now}"


def test_loads_write_what_the_model_does(deploy, connect):
    random, runs = Random(SEED), {}
    tables = {name: Table(write) for name, write in STRATEGIES.items()}
    shop = deploy(*(Load(f"t.{n}", files=f"{n}-*.csv", columns=COLUMNS, write=w) for n, w in STRATEGIES.items()))
    runner = Runner(shop, connect)

    def rows(now, **options):
        return random_rows(random, random.randint(2, 7), now, **options)

    unchanged = ("1", rows(0))
    deliveries = [
        [dict([unchanged, ("2", rows(0))]), {"2": rows(1), "3": rows(1)}],
        [dict([unchanged, ("2", rows(2)), ("3", rows(3, null_times=True))]), {"3": rows(2)}],
        [{"1": rows(3), "2": [*rows(4), (None, None, 4, "p")], "3": rows(5)}],
        [{"4": []}],
    ]
    takers = [
        "",
        "append overwrite upsert_newer scd2 scd2_dated",
        "overwrite_last partition_last delete_insert upsert",
        "overwrite partition scd2_snapshot",
    ]
    for now, (uploads, names) in enumerate(zip(deliveries, takers, strict=True)):
        models = taking_part(tables, names)
        for upload in uploads:
            shop.put({f"{name}-{file}.csv": csv(rows) for name in models for file, rows in upload.items()})
        good = {name: [model.load([*upload.items()], now) for upload in uploads] for name, model in models.items()}
        check_run(shop, runner, models, {name: all(good[name]) for name in models}, now, runs)


def test_transforms_write_what_the_model_does(deploy, connect, sql):
    random, runs = Random(SEED), {}
    tables = {name: Table(write) for name, write in STRATEGIES.items() if not name.endswith("_last")}
    sql("create table public.source (a int, b string, at date, value string)")
    shop = deploy(*(Transform(f"t.{name}", "select * from public.source", write=STRATEGIES[name]) for name in tables))
    runner = Runner(shop, connect)

    def agreeing(now, width, **options):
        rows = [*random_rows(random, 8, now, **options), (None, None, now, random.choice("pq"))]
        return list({row[:width]: row for row in rows}.values()) * 2

    sources = [
        (agreeing(0, 2), ""),
        (agreeing(2, 3), "partition delete_insert upsert_newer scd2_dated"),
        (agreeing(2, 2, null_times=True), "append overwrite upsert upsert_newer scd2 scd2_snapshot scd2_dated"),
        ([], "overwrite partition scd2_snapshot"),
        (agreeing(4, 2), "scd2_snapshot"),
        ([(1, "x", 20, "p"), (1, "x", 20, "q")], "upsert scd2 scd2_dated"),
    ]
    for now, (rows, names) in enumerate(sources):
        models = taking_part(tables, names)
        values = ", ".join(f"({literals(dated(row))})" for row in rows)
        sql(f"insert overwrite into public.source values {values}" if rows else "delete from public.source")
        check_run(shop, runner, models, {name: model.transform(rows, now) for name, model in models.items()}, now, runs)


def test_a_part_that_has_not_changed_keeps_its_rows_in_the_next_delivery(deploy, connect):
    shop = deploy(Load("t.parts", files="*.csv", columns={"id": "int"}, write=Overwrite(), tolerate=1))
    runner = Runner(shop, connect)
    for changed in (2, 3):
        shop.put({"a.csv": "id\n1\nx\n", "b.csv": f"id\n{changed}\n"})
        assert runner.run("t.parts") == {}
    assert (shop.rows("t.parts"), shop.sql("select file from piste_shop.rejects")) == ([(1,), (3,)], [("a.csv",)] * 2)
    assert shop.files() == {"ARCHIVE": ["a.csv", "a.csv", "b.csv", "b.csv"]}
