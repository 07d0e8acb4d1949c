"""Functions keep to their pages in Snowflake's docs at the edges: empty input, wide numbers and invalid arguments."""

from datetime import date, time
from decimal import Decimal

import pytest
from snowflake.connector.errors import ProgrammingError

PAIRS = "from values (1, 'a'), (2, 'b') t(n, s)"
INSTANTS = "from values ('2021-06-01 03:00 +0200'), ('2021-06-01 01:00 +0000'), ('2021-06-01 02:00 +0000'), (null) t(s)"
DOCUMENTS = "from (select parse_json(column1) v from values ('10'), ('9'), ('1e1'), (null), ('9'))"
ROWS = "values (1, 50), (2, null), (3, 40), (null, 90) t(k, v)"

ANSWERS = {
    "hash(7) = hash('7')": False,
    "hash(-1 * 0::float) = hash(0)": True,
    "hash(parse_json('[7e0]')) = hash(parse_json('[7]'))": True,
    "hash('2021-06-01'::date::variant) = hash('2021-06-01'::variant)": False,
    f"count(*) from (select v {DOCUMENTS} group by v)": 3,
    f"count(*) from (select distinct [v] {DOCUMENTS})": 3,
    f"count(*) from (select v {DOCUMENTS} union select 9::float::variant)": 3,
    f"count(*) from (select v {DOCUMENTS} except select 9::float::variant)": 2,
    "greatest('2021-06-01'::date, '2021-06-02 10:00'::timestamp)": date(2021, 6, 2),
    "least('2021-06-02 10:00'::timestamp, '2021-06-01'::date)::string": "2021-06-01 00:00:00.000",
    "\"'b'\" from values (1, 'a'), (2, 'b') pivot (sum(column1) for column2 in ('a', 'b'))": 2,
    f"p.y {PAIRS} pivot (sum(n) for s in ('a', 'b')) p (x, y)": 2,
    "sum(n) from (values (1, 2)) unpivot (n for s in (column1, column2))": 3,
    "seq from (select * from table(flatten((select a from (select [5] a)))))": 1,
    f"count(*) {PAIRS} where exists (select * from table(flatten([n])) where value = 2)": 1,
    "array_contains(null, [])": None,
    "array_contains(4, [])": False,
    "charindex('', 'xy', 7)": 0,
    "charindex('y', 'xy', 2)": 2,
    "charindex(null, 'xy', 7)": None,
    "bitxor_agg(distinct column1) from values (5), (5), (2)": 2,
    f"array_size(array_agg(s)) {PAIRS} order by n desc limit 1": 2,
    f"boolor_agg(n > 1) over () {PAIRS} limit 1": True,
    "bitor_agg(column1) from values ('3.6'), ('1'), (null)": 5,
    "booland('7', 1)": True,
    "boolnot('0.2')": True,
    "chr(955) || chr(null)": None,
    "chr(955)": "λ",
    "ceil(7.00000000001::number(38, 30), 10)": Decimal("7.0000000001"),
    "ceil(-7.129, 2)": Decimal("-7.12"),
    "ceil(9.991, 2)": Decimal("10.00"),
    "floor(-7.00000000001::number(38, 30), 10)": Decimal("-7.0000000001"),
    "trunc(-7.00000000009::number(38, 30), 10)": Decimal(-7),
    "round(-4000000000000.000000005::number(38, 18), 8)": Decimal("-4000000000000.00000001"),
    f"ceil(avg(n) / 7, 2) {PAIRS}": Decimal("0.22"),
    f"array_size(array_agg(distinct s::timestamp_tz) within group (order by s::timestamp_tz)) {INSTANTS}": 2,
    f"array_size(array_unique_agg(s::timestamp_tz)) {INSTANTS}": 2,
    f"array_to_string(array_agg(distinct v) within group (order by v desc), ' ') {DOCUMENTS}": "10 9",
    f"array_size(array_agg(distinct v:missing)) {DOCUMENTS}": 0,
    "hour(convert_timezone(column1, 'Asia/Tokyo', '2021-06-01'::timestamp_ntz)) from values ('UTC')": 9,
    "split(null, '')": None,
    "split_part('p.q', '.', '0')": "p",
    "truncate('2031-08-19'::date, 'quarter')": date(2031, 7, 1),
    "truncate('17:42:09'::time, 'hour')": time(17),
    "trunc('2031-08-19'::date, month)": date(2031, 8, 1),
    "round(7654321.125::number(38, 30), 2)": Decimal("7654321.13"),
    "width_bucket(0.57, 0, 1, 100)": 58,
    "width_bucket(2.5::float, 0, 10, 4)": 2,
    "round(-9.95, 1)": Decimal("-10.0"),
    "round(0.96::number(2, 2), 1)": Decimal("1.0"),
    "round(9.999::number(4, 3))": 10,
    "trunc(-7654321.129::number(38, 30), 2)": Decimal("-7654321.12"),
    "stddev($1::number(38, 18)) from values (400.5), (700.5), (1000.5)": 300.0,
    "substr('glacier', 3, 9999999999)": "acier",
    "substr('glacier', 9999999999)": "",
    "try_to_binary(base64_encode('glacier', 4), 'base64')": b"glacier",
    "hour('07:48:09') || minute('07:48:09') || second('2031-08-19 07:48:09')": "7489",
    "minute(to_variant('07:48:09'::time)) + hour(to_variant('2031-08-19 02:00'::timestamp))": 50,
    "to_char(parse_json('[null]')[0])": None,
    "try_to_binary('7A', 'octal')": None,
    "jarowinkler_similarity('warehouse', 'warehousE2')": 98,
    "jarowinkler_similarity('größe', 'grüße')": 89,
    "avg($1::number(38, 18)) from values (250.5), (4000)": Decimal("2125.25"),
    "-7000::number(38, 20) / 0.25::number(38, 10)": Decimal(-28000),
    "stddev_pop($1) from values (1e24::int), (3e24::int)": pytest.approx(1e24),
    "stddev_pop($1::number(20, 6)) from values (10000000), (50000000)": 2e7,
    "variance($1) from values (1700000000000001), (1700000000000003)": 2,
    "var_pop(distinct $1) over () from values (2), (2), (8) limit 1": 9,
    "stddev_pop(distinct $1) over () from values (2), (2), (8) limit 1": 3,
    "sum(abs(seq4() - 1)) from table(generator(rowcount => 5))": 7,
    "count(*) from table(generator(rowcount => 5)) where seq8() > 1": 3,
    "count(*) from table(generator(rowcount => 5)) group by seq2() % 2 order by 1 limit 1": 2,
    "count(*) > 0 from snowflake.information_schema.packages where package_name = 'pandas'": True,
    "vector_normalize(null)": None,
    "vector_truncate(null, 2)": None,
    "map_entries(null::map(int, date))": None,
    "cbrt(-27)": pytest.approx(-3, abs=0),
}

ANSWERS_BY_ROW = {
    "nth_value(v, 1) from first over (order by k)": [50] * 4,
    "nth_value(v, 1) from last over (order by k)": [90] * 4,
    "nth_value(v, 1) from last over (order by k desc)": [50] * 4,
    "nth_value(v, 3) from last respect nulls over (order by k)": [None] * 4,
    "nth_value(v, 3) from last ignore nulls over (order by k)": [50] * 4,
    "nth_value(v, 2) from last over (order by k rows unbounded preceding)": [None, 50, None, 40],
    "nth_value(v, 1) from last over (order by k rows between 2 preceding and 1 following)": [None, 40, 90, 90],
    "get([7, 8, 9], to_variant(k))::int": [8, 9, None, None],
    "[7, 8, 9][to_variant(k - 1)]::int": [7, 8, 9, None],
    "get({'k1': 7}, to_variant('k' || k))::int": [7, None, None, None],
    "get(objectagg(k::string, v::variant) over (), '3')::int": [40] * 4,
    "nullifzero((k - 1)::string)": [None, 1, 2, None],
    "hex_encode('z', k % 2)": ["7A", "7a", "7A", None],
    "(k || 'a' like '1_' escape null) = like(k || 'a', '1_', null)": [True, True, True, None],
    "insert('ab', k, 0, '-')": ["-ab", "a-b", "ab-", None],
}

ERRORS = {
    "current_time(null)": "precision",
    "current_timestamp(12)": "precision",
    f"bitand_agg(s) {PAIRS}": "Numeric value 'a' is not recognized",
    "chr(-4)": "Invalid character code -4",
    "char(5000000000)": "Invalid character code 5000000000",
    "concat(x'7A', 'z')": "Invalid argument types",
    "convert_timezone(column1, '2021-06-01'::timestamp_ntz) from values ('IST')": "Unknown timezone: 'IST'",
    f"array_agg(*) {PAIRS}": "too many arguments",
    f"array_agg(distinct v) within group (order by v:a) {DOCUMENTS}": "not a valid order by expression",
    f"array_agg(s) within group (order by s) over (order by n) {PAIRS}": "(?i)order by",
    f"boolor_agg(n > 1) over (order by s) {PAIRS}": "(?i)order by|frame",
    f"any_value(n) over (order by s rows 1 preceding) {PAIRS}": "(?i)order by|frame",
    f"count(*) {PAIRS} order by missing": "invalid identifier",
    f"avg(distinct n) over (order by s) {PAIRS}": "(?i)distinct",
    f"count(distinct n, s) over (order by s) {PAIRS}": "(?i)distinct",
    "time_slice('2031-08-19'::date, 'two', 'day')": "Numeric value 'two' is not recognized",
    "sum(distinct $1) over (order by $1) from values (4)": "(?i)distinct cannot be used",
    "stddev(distinct $1) over (order by $1) from values (4)": "(?i)distinct cannot be used",
    "round(4.75, 'two')": "Numeric value 'two' is not recognized",
    "trunc('2031-08-19'::date)": "needs a part|not enough arguments",
    "hour('noon')": "'noon' is not recognized",
    "regexp_like('q', '[q')": "Invalid regular expression",
    "regexp_substr('q', '(q')": "Invalid regular expression",
    "getdate(3)": "too many arguments",
    "bitmap_bit_position('many')": "Numeric value 'many' is not recognized",
    f"random(n) {PAIRS}": "constant",
    f"regr_slope(distinct n, n) {PAIRS}": "(?i)distinct",
    f"regr_avgx(n, n) over (order by s) {PAIRS}": "(?i)order by|frame",
    f"var_pop(distinct n) over (order by s) {PAIRS}": "(?i)distinct",
}

RULED_OUT = [
    "max(*)",
    "lower(t.*)",
    "median(distinct v)",
    "mode(distinct v)",
    "median(v) over (order by k)",
    "listagg(v) over (order by k)",
    "hll(v) over (order by k)",
    "hash_agg(v) over (order by k)",
    "percentile_disc(0.5) within group (order by v) over (order by k)",
    "nth_value(v, 1001) over (order by k)",
    "lpad(x'41', 3)",
]

REFUSED = {
    "vector_normalize([0, 0]::vector(int, 2))": "zeros.* not implemented",
    "vector_cosine_similarity([0, 0]::vector(int, 2), [1, 0]::vector(int, 2))": "zeros.* not implemented",
    f"(select max(seq) from table(flatten([n]))) {PAIRS}": "SEQ .* not implemented",
    "insert('ab', 0, 1, '-')": "position below 1",
    "insert('ab', 2, -1, '-')": "negative length",
    "hex_encode('z', 2)": "case of 0 or 1",
    "get([7], true)": "GET",
    "avg($1) from values (4e31::int), (1)": "AVG of a NUMBER .* not implemented",
    "median($1) from values (4e35::int), (1)": "MEDIAN of a NUMBER .* not implemented",
    "variance($1) from values (4e20::int), (1)": "VARIANCE of a NUMBER .* not implemented",
    "var_pop($1) from values (9e15::int), (-9e15::int)": "VAR_POP of a NUMBER .* not implemented",
    f"sum(n + seq4()) {PAIRS}": "SEQ function .* not implemented",
    f"n {PAIRS} where seq4() = 0": "SEQ function .* not implemented",
    "* from snowflake.account_usage.tables": "ACCOUNT_USAGE.TABLES is not implemented",
    "snowflake.cortex.sentiment('fine')": "SENTIMENT is not implemented",
    "[1]::array(number(3) not null)": "NOT NULL .* not implemented",
    "cast({'a': 1}::object(a int) as object(b int) rename fields)": "RENAME FIELDS .* not implemented",
}


@pytest.mark.parametrize(("selected", "answer"), ANSWERS.items())
def test_an_edge_value_gets_the_documented_answer(sql, selected, answer):
    assert sql(f"select {selected}") == [(answer,)]


@pytest.mark.parametrize(("selected", "message"), ERRORS.items())
def test_a_call_that_snowflake_rejects_is_an_error(sql, selected, message):
    with pytest.raises(ProgrammingError, match=message):
        sql(f"select {selected}")


@pytest.mark.parametrize("expression", ANSWERS_BY_ROW)
def test_a_function_answers_for_each_row(sql, expression):
    assert [value for (value,) in sql(f"select {expression} from {ROWS} order by k")] == ANSWERS_BY_ROW[expression]


@pytest.mark.parametrize("expression", RULED_OUT)
def test_a_call_that_its_page_rules_out_is_an_error(sql, expression):
    with pytest.raises(ProgrammingError, match=f"(?i){expression.partition('(')[0]}"):
        sql(f"select {expression} from {ROWS}")


def test_the_current_time_has_the_precision_that_is_asked_for(sql):
    sql("create table t as select current_time(2) as a, current_timestamp(4) as b")
    assert [row[1] for row in sql("describe table t")] == ["TIME(2)", "TIMESTAMP_LTZ(4)"]


@pytest.mark.local_only
@pytest.mark.parametrize(("selected", "message"), REFUSED.items())
def test_what_the_local_account_cannot_match_is_refused(sql, selected, message):
    with pytest.raises(ProgrammingError, match=message):
        sql(f"select {selected}")


def test_array_agg_leaves_out_each_null_that_was_drawn(sql):
    drawn = "array_agg(distinct iff(uniform(0, 1, random()) = 1, 1, null))"
    assert sql(f"select to_json({drawn}) from table(generator(rowcount => 200))") == [("[1]",)]
