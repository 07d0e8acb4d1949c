"""Turns a plan into Piste's declarations, and files into their text."""

from piste import (
    Ack,
    Append,
    Changes,
    Column,
    Cron,
    DeleteInsert,
    EachFile,
    HasData,
    Load,
    Manual,
    NoRows,
    Overwrite,
    OverwritePartition,
    Pending,
    Returned,
    Scd2,
    Sql,
    SqlView,
    Transform,
    Upsert,
)
from tests.runtime.histories.model import BANNED, EVENTS, SWITCH, THEIRS

STRATEGIES = {
    "append": Append(),
    "overwrite": Overwrite(),
    "partition": OverwritePartition("p"),
    "delete_insert": DeleteInsert("k"),
    "upsert": Upsert("k"),
    "upsert_newer": Upsert("k", timestamp="t"),
    "scd2": Scd2("k"),
    "scd2_snapshot": Scd2("k", close_missing=True),
    "scd2_dated": Scd2("k", timestamp="t"),
}
# {a} and {b} are the sources, {av} and {bv} their values' columns, and {v} ends the step's own list of columns.
QUERIES = {
    "copy": "select k, {av} as {v} from {a}",
    "odd": "select k, {av} as {v} from {a} where {av} % 2 = 1",
    "totals": "select k, sum({av}) as {v} from {a} group by k",
    "union": "select k, {av} as {v} from {a} union all select k, {bv} as {v} from {b}",
    "join": "select a.k, a.{av} + b.{bv} as {v} from {a} a join {b} b on a.k = b.k",
    "log": "select k, {av} as {v} from {stream}",
    "mirror": "select k, {av} as {v}, metadata$action, metadata$isupdate from {stream}",
}
IN_WINDOW = "select k, {av} as {v} from {a} where came >= :window_start and came < :window_end"
LATEST = " qualify row_number() over (partition by k order by came desc, {av} desc) = 1"
QUERIES |= {"insert": IN_WINDOW, "added": IN_WINDOW, "latest": IN_WINDOW + LATEST}
DELETED = "metadata$action = 'DELETE' and not metadata$isupdate"


def other_tables(plan):
    """Statements that make the tables which are not the pipeline's."""
    return [
        f"create table {THEIRS} (k int, v int) change_tracking = true",
        f"insert into {THEIRS} values (1, 1), (2, 2)",
        f"create table {EVENTS} (k int, v int, came timestamp_ltz) change_tracking = true",
        f"create table {SWITCH} as select true as is_on",
        f"create table {BANNED} (v int)",
        *(f"create table {step.name} (k int, v int)" for step in plan.steps if step.how == "insert"),
    ]


def options(plan):
    """The arguments of `Pipeline`."""
    steps = [_declared(plan, step) for step in plan.steps]
    if any(step.when == "switch" for step in plan.steps):
        steps.append(Sql("switch", f"select is_on from {SWITCH}"))
    zoned = {"trigger": Cron("0 3 * * 1", plan.zone)} if plan.cron else {"trigger": Manual(), "timezone": plan.zone}
    streams = [_changes(plan, step) for step in plan.of_kind("stream") if step.when != "has_data"]
    named = {"name": "store", "renamed_from": "shop"} if plan.renamed else {"name": "shop"}
    return {"steps": steps, "streams": streams, "retries": plan.retries, **zoned, **named}


def step_name(step):
    """A `Sql` step is not called after its table."""
    return f"fill_{short_name(step.name)}" if step.how == "insert" else table_of(step)


def table_of(step):
    return new_name(step.name) if "table" in step.renamed else step.name


def stream_of(step):
    return new_name(_first_stream(step)) if "stream" in step.renamed else _first_stream(step)


def value_of(step):
    return "amount" if "column" in step.renamed else "v"


def new_name(name):
    """What is in `mid` stays in its schema, and the rest moves."""
    return f"{name}_2" if name.startswith("mid.") else f"moved.{short_name(name)}_2"


def spelled(plan, name):
    """What a table and its value's column are called now."""
    step = next((step for step in plan.steps if step.name == name), None)
    return (table_of(step), value_of(step)) if step else (name, "v")


def has_declared_columns(plan, step):
    return step.kind != "transform" or bool(step.when) or plan.is_streamed(step.name)


def short_name(table):
    return table.partition(".")[2]


def ack_of(load):
    return f"{short_name(load)}.done"


def text_of(file):
    lines = [f"{k},{v},{p},2026-07-{day:02} 12:00:00" for k, v, p, day in file.lines]
    if file.flaw == "malformed":
        lines.append("9,no number,1,2026-07-01 12:00:00")
    return "\n".join(["k,v,p,t", *lines, ""])


def reading(step):
    """The query for the fields of the model's `Row`."""
    if step.kind != "load":
        return f"select k, {value_of(step)} from {table_of(step)}"
    came, current = "came" if step.how == "append" else "null", "is_current" if "scd2" in step.how else "true"
    return f"select k, {value_of(step)}, p, t, {came}, {current} from {table_of(step)}"


def _declared(plan, step):
    if step.kind == "load":
        return _load(step)
    query = _query(plan, step)
    when = Returned("switch") if step.when == "switch" else HasData(_changes(plan, step)) if step.when else None
    if step.kind == "view":
        return SqlView(step.name, query)
    if step.how == "insert":
        return Sql(step_name(step), f"insert into {step.name} {query}", when=when)
    writes = {"log": Append(), "added": Append(), "latest": Upsert("k"), "mirror": Upsert("k", delete_when=DELETED)}
    if has_declared_columns(plan, step):
        columns = _columns(step)
    else:
        columns = {"amount": Column(renamed_from="v")} if "column" in step.renamed else {}
    write = writes.get(step.how, Overwrite())
    return Transform(table_of(step), query, write=write, when=when, columns=columns, renamed_from=_former(step))


def _query(plan, step):
    versioned = {each.name for each in plan.steps if "scd2" in each.how}
    words = {"v": value_of(step) + (", 1 as x" if step.widened else ""), "stream": stream_of(step)}
    for letter, source in zip("ab", step.sources, strict=False):
        table, words[f"{letter}v"] = spelled(plan, source)
        words[letter] = f"(select * from {table} where is_current)" if source in versioned else table
    if step.shift:
        words["av"] += f" + {step.shift}"
    return QUERIES[step.how].format(**words)


def _columns(step):
    value = Column("int", renamed_from="v") if "column" in step.renamed else "int"
    return {"k": "int", value_of(step): value} | ({"x": "int"} if step.widened else {})


def _former(step):
    return step.name if "table" in step.renamed else None


def _load(step):
    table, value = table_of(step), value_of(step)
    return Load(
        table,
        files=f"{short_name(step.name)}_*.csv",
        columns={**_columns(step), "p": "int", "t": "timestamp_ltz"},
        write=STRATEGIES[step.how],
        delivery=EachFile() if step.each_file else None,
        loaded_at_column="came" if step.how == "append" else None,
        preload={"": None, "pending": Pending(), "ack": Ack(ack_of(step.name))}[step.preload],
        expect=[NoRows("banned", f"select {value} from {table} where {value} in (select v from {BANNED})")],
        renamed_from=_former(step),
    )


def _first_stream(step):
    return f"mid.changes_{short_name(step.name)}"


def _changes(plan, step):
    former = _first_stream(step) if "stream" in step.renamed else None
    return Changes(stream_of(step), of=spelled(plan, step.sources[0])[0], renamed_from=former)
