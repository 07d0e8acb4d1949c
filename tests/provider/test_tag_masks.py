"""Snowflake tells a role only of the masks that it may apply, so silence about a tagged column proves little."""

import pytest

from piste.client.statements import rows_of
from piste.contract.conversions.columns import Protected, Retyping
from piste.contract.policy_sources import protected_source, shown_on

pytestmark = pytest.mark.own_account  # a role's privilege on any mask in the account counts


def test_a_role_that_may_apply_only_some_policies_doubts_the_other_tagged_columns(sql, role, connect, database):
    owner = role("owner")
    for statement in (
        *(f"create masking policy {name} as (v string) returns string -> v" for name in ("known", "unknown")),
        "create row access policy rows_p as (v int) returns boolean -> true",
        *(f"create tag {name}" for name in ("contact", "secret", "cost")),
        "alter tag contact set masking policy known",
        "alter tag secret set masking policy unknown",
        "create table some_tags (id int, email string with tag (contact = 'y'), ssn string with tag (secret = 'y'), "
        "note string with tag (cost = 'y'))",
        "create table direct (email string with masking policy known, ssn string with tag (secret = 'y'))",
        *(
            f"create table {name} (id int, ssn string with tag (secret = 'y')) with row access policy rows_p on (id)"
            for name in ("filtered", "theirs")
        ),
        *(f"grant ownership on table {name} to role {owner.name}" for name in ("some_tags", "direct", "filtered")),
        f"grant ownership on tag cost to role {owner.name}",
        f"grant select on table theirs to role {owner.name}",
        f"grant apply on row access policy rows_p to role {owner.name}",
    ):
        sql(statement)
    connection = connect(role=owner.name)
    connection.cursor().execute("use secondary roles none")

    def query(text):
        return rows_of(connection, text)

    def told(table):
        shown = shown_on(query, (database, "PUBLIC", table))
        return shown.masked, shown.in_doubt

    assert told("FILTERED") == told("THEIRS") == ([], ["SSN"])
    sql(f"grant apply on masking policy known to role {owner.name}")
    assert told("SOME_TAGS") == told("DIRECT") == (["EMAIL"], ["SSN"])
    schema = (database, "PUBLIC")
    assert protected_source(query, "select ssn from some_tags", schema) == (database, "PUBLIC", "SOME_TAGS")
    assert protected_source(query, "select id, note from some_tags", schema) is None
    change = Retyping(
        table=f"{database}.PUBLIC.DIRECT", name="SSN", holder="SSN", old="VARCHAR", new="DATE", lossy=True
    )
    with pytest.raises(Protected, match="cannot tell whether a tag masks it"):
        change.statements(query)

    sql(f"grant apply masking policy on account to role {owner.name}")
    assert told("SOME_TAGS") == (["EMAIL", "SSN"], [])
