"""An object that is cloned or made anew keeps its grants."""

from contextlib import suppress

import pytest

from tests.support.stack import Killed, declare
from tests.support.sweeps import some_of

pytestmark = pytest.mark.local_only

TABLE = declare("Table", "raw.t", columns={"id": "int"})
STREAM = declare("Stream", "raw.changes", on="raw.t", comment="News")
RENAMED = STREAM.but(name="raw.news", renamed_from="raw.changes")
RECREATED = STREAM.but(append_only=True, allow_data_loss=True)


@pytest.fixture
def readers(stack, sql, database):
    plain, odd = f"{database}_A", f"{database} it's ]"
    stack.up(TABLE, STREAM)
    for role, option in ((plain, ""), (odd, "with grant option")):
        sql(f'create role "{role}"')
        sql(f'grant select on stream raw.changes to role "{role}" {option}')
    return {(plain, "false"), (odd, "true")}


def granted(sql, stream):
    return {(row[5], row[6]) for row in sql(f"show grants on stream {stream.name}") if row[1] == "SELECT"}


@pytest.mark.parametrize("kill_after", some_of(range(7), always=(2, 3), count=1))
@pytest.mark.parametrize("changed", [RENAMED, RECREATED], ids=["renamed", "recreated"])
def test_grants_are_kept_wherever_the_deploy_is_killed(stack, sql, readers, changed, kill_after):
    with suppress(Killed):
        stack.up(TABLE, changed, kill_after=kill_after)
    if kill_after % 2:
        stack.refresh()
    stack.up(TABLE, changed)
    assert granted(sql, changed) == readers
    [stream] = sql("show streams in schema raw")
    assert "to grant" not in stream[5]
    stack.assert_settled(TABLE, changed)


def test_a_grant_that_cannot_be_made_again_is_named(stack, sql, readers, database):
    with pytest.raises(Killed):
        stack.up(TABLE, RECREATED, kill_after=2)
    sql(f"drop role {database}_A")
    stack.up(TABLE, RECREATED)
    assert f"run GRANT SELECT ON STREAM {database}.RAW.CHANGES TO ROLE {database}_A" in stack.warnings[-1]
    assert granted(sql, RECREATED) == readers - {(f"{database}_A", "false")}


@pytest.mark.parametrize("kill_after", [2, 3, None])
@pytest.mark.parametrize(
    ("keyword", "before", "change"),
    [
        ("file format", declare("FileFormat", "raw.x", type="csv"), {"type": "json"}),
        ("stage", declare("Stage", "raw.x", url="s3://lake/in/", directory=True), {"auto_refresh": True}),
    ],
)
def test_a_replaced_format_or_stage_keeps_its_grants(stack, sql, database, keyword, before, change, kill_after):
    stack.up(before)
    sql(f"create role {database}_A")
    sql(f"grant usage on {keyword} raw.x to role {database}_A")
    with suppress(Killed):
        stack.up(before.but(**change), kill_after=kill_after)
    stack.up(before.but(**change))
    assert ("USAGE", f"{database}_A") in [(row[1], row[5]) for row in sql(f"show grants on {keyword} raw.x")]
    assert "to grant" not in str(sql(f"show {keyword}s in schema raw"))
    stack.assert_settled(before.but(**change))
