"""What is derived from a masked column, or from rows under a policy, inherits that policy or fails the preview."""

import pytest

from piste import Append, Changes, Column, Load, Scd2, Sql, SqlView, Transform
from piste.compile.pipelines.pipeline import compile_pipeline
from piste.declare.errors import DeclarationError
from piste.declare.pipelines.pipeline import Pipeline

HIDE, OTHER, REGIONS = "GOV.P.HIDE", "GOV.P.OTHER", "GOV.P.REGIONS"


def people(email=None, **options):
    columns = {"id": "int", "region": "string", "email": email or Column("string", mask=HIDE)}
    return Load("raw.people", files="p*.csv", columns=columns | options.pop("columns", {}), **options)


def by_region():
    return people("string", row_access={REGIONS: "region"})


def policies(*steps, **options):
    return compile_pipeline(Pipeline("shop", steps=steps, **options), "mark").policies


def masks(properties):
    return {name: column.mask for name, column in properties.columns.items() if column.mask}


@pytest.mark.parametrize(
    ("query", "masked"),
    [
        ("select * from raw.people", ["EMAIL"]),
        ("select * rename email as contact from raw.people", ["CONTACT"]),
        ("select * exclude email from raw.people", []),
        ("with p as (select lower(trim(email)) as e from raw.people) select coalesce(e, '') as a from p", ["A"]),
        ("select region, max(email) as one from raw.people group by 1", ["ONE"]),
        ("select iff(id > 1, email, null) as a, (select min(email) from raw.people) as b from raw.people", ["A", "B"]),
        ("select region as a from raw.people union all select email from raw.people", ["A"]),
        ("select count(email) as a, count(distinct lower(email)) + 1 as b, count(*) as c from raw.people", []),
        ("select id, rank() over (order by email) as place from raw.people where email like '%x'", []),
        ("select email from raw.changed", ["EMAIL"]),
        ("select contact from mart.seen", ["CONTACT"]),
    ],
)
def test_a_whole_value_keeps_its_mask_and_a_count_has_none(query, masked):
    view, stream = (
        SqlView("mart.seen", "select email as contact from raw.people"),
        Changes("raw.changed", of="raw.people"),
    )
    steps = people(), view, Transform("mart.a", query, write=Append()), Transform("mart.b", "select * from mart.a")
    found = policies(*steps, streams=[stream]).properties
    assert masks(found["mart.a"]) == masks(found["mart.b"]) == dict.fromkeys(masked, HIDE)
    assert masks(found["mart.seen"]) == {}


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("length(email)", "may not fit"),
        ("split_part(email, '@', 1)", "may not fit"),
        ("iff(email like 'a%', 'yes', 'no')", "may not fit"),
        ("object_construct(*)", "may not fit"),
        ("(select max(part) from mart.parts)", "may not fit"),
        ("coalesce(email, phone)", f"the policies {HIDE} and {OTHER} meet"),
    ],
)
def test_a_value_that_its_mask_may_not_fit_needs_a_decision(value, reason):
    def steps(**columns):
        return (
            people(columns={"phone": Column("string", mask=OTHER)}),
            SqlView("mart.parts", "select left(email, 3) as part from raw.people"),
            Transform("mart.a", f"select {value} as a from raw.people", columns=columns),
            Transform("mart.b", "select a from mart.a"),
        )

    with pytest.raises(DeclarationError, match=rf"step 'mart.a': column A comes from .*{reason}.*mask=False"):
        policies(*steps())
    assert masks(policies(*steps(a=Column(mask=False))).properties["mart.b"]) == {}
    assert masks(policies(*steps(a=Column(mask=OTHER))).properties["mart.b"]) == {"A": OTHER}


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        (Transform("mart.a", "select email from raw.people", columns={"email": "variant"}), "for VARCHAR, not VARIANT"),
        (Transform("mart.a", "select upper(email) from raw.people"), "name each column with AS"),
    ],
)
def test_another_type_and_a_column_without_a_name_are_refused(step, problem):
    with pytest.raises(DeclarationError, match=problem):
        policies(people(), step)


def test_columns_that_come_from_their_own_table_inherit_too():
    load = people(
        columns={"tidy": "string", "seen": Column("date", mask=OTHER)},
        computed={"tidy": "lower(email)"},
        write=Scd2("id", timestamp="seen"),
    )
    expected = {"EMAIL": HIDE, "TIDY": HIDE, "SEEN": OTHER, "VALID_FROM": OTHER, "VALID_TO": OTHER}
    assert masks(policies(load).properties["raw.people"]) == expected


def test_a_conditional_mask_needs_its_other_columns_from_the_same_row():
    load = people(Column("string", mask=HIDE, mask_using="region"))
    found = policies(load, Transform("mart.a", "select email, region as area from raw.people")).properties["mart.a"]
    assert found.of("EMAIL").mask_clause("EMAIL") == f"MASKING POLICY {HIDE} USING (EMAIL, AREA)"
    for query in ("select email from raw.people", "select a.email, b.region from raw.people a, raw.people b"):
        with pytest.raises(DeclarationError, match=r"column EMAIL comes from RAW\.PEOPLE\.EMAIL"):
            policies(load, Transform("mart.a", query))


@pytest.mark.parametrize(
    "query",
    [
        "select id, region as area from raw.people qualify row_number() over (partition by id order by id) = 1",
        "select region as area, count(*) as n from raw.people group by 1",
        "select region as area, sum(id) over (partition by region) as n from mart.seen",
    ],
)
def test_rows_that_stay_apart_keep_their_policy(query):
    found = policies(by_region(), SqlView("mart.seen", "select * from raw.people"), Transform("mart.a", query))
    assert found.properties["mart.a"].row_access == {REGIONS: ["AREA"]}
    assert found.properties["mart.seen"].row_access == {}


@pytest.mark.parametrize(
    "query",
    [
        "select id from raw.people",
        "select count(*) as n from raw.people",
        "select max(region) as region, sum(id) as n from raw.people",
        "select region, sum(id) over () as n from raw.people",
        "select region, sum(id) as n from raw.people group by rollup (region)",
        "select region, (select sum(id) from raw.people) as n from raw.people",
        "with p as (select * from raw.people) select a.region, b.id from p a, p b",
        "select n from mart.total",
    ],
)
def test_rows_that_tell_of_others_need_a_decision(query):
    steps = by_region(), SqlView("mart.total", "select count(*) as n from raw.people")
    with pytest.raises(DeclarationError, match=r"step 'mart.a': its rows come from .*row_access=False"):
        policies(*steps, Transform("mart.a", query))
    assert policies(*steps, Transform("mart.a", query, row_access=False)).properties["mart.a"].row_access == {}


def test_the_preview_says_where_lineage_ends():
    steps = Sql("copy", "insert into out.all select * from raw.people"), Transform("mart.a", "select x from crm.leads")
    [code] = policies(people(), *steps).warnings()
    assert "the code of copy;" in code
    assert [*policies(people("string"), *steps).warnings()] == []


def test_a_description_tells_what_is_masked_in_its_table_and_in_what_it_reads():
    step = Transform("mart.a", "select contact as e from mart.seen")
    found = policies(people(), SqlView("mart.seen", "select email as contact from raw.people"), step).of(step)
    assert found.masked == {"MART.A": ["E"], "MART.SEEN": ["CONTACT"], "RAW.PEOPLE": ["EMAIL"]}
    assert found.policies == [HIDE]


@pytest.mark.parametrize(
    ("declare", "problem"),
    [
        (lambda: people(Column("string", mask="hide")), "in full, as database.schema.name$"),
        (lambda: people(Column("string", mask=True)), "mask="),
        (lambda: people(Column("string", mask_using="region")), "pass mask= too"),
        (lambda: people(Column("string", mask=HIDE, mask_using="regoin")), "regoin"),
        (lambda: people(row_access={REGIONS: "regoin"}), "regoin"),
        (lambda: people(row_access={REGIONS: []}), "one policy and its columns"),
        (lambda: people(row_access={REGIONS: "id", OTHER: "id"}), "one policy and its columns"),
        (lambda: Transform("mart.a", "select * from raw.people", row_access={REGIONS: "regoin"}), "regoin"),
    ],
)
def test_bad_input(declare, problem):
    with pytest.raises(DeclarationError, match=f"(?i){problem}"):
        step = declare()
        policies(step, *([] if isinstance(step, Load) else [people()]))
