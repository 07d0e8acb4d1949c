"""Email and webhook integrations, and SYSTEM$SEND_SNOWFLAKE_NOTIFICATION."""

import json

import pytest
from snowflake.connector import ProgrammingError

pytestmark = pytest.mark.local_only  # a real account would send them

HELPERS = "snowflake.notification"
SLACK = (
    "type = webhook enabled = true webhook_url = 'https://hooks.slack.com/services/SNOWFLAKE_WEBHOOK_SECRET' "
    """webhook_body_template = '{"text": "SNOWFLAKE_WEBHOOK_MESSAGE"}' """
)
JSON = "webhook_headers = ('Content-Type' = 'application/json')"


def messages(sql, name):
    return [each for each in json.loads(sql("select system$local_messages()")[0][0]) if each["integration"] == name]


def send(sql, text, configuration):
    return sql(f"call system$send_snowflake_notification({HELPERS}.text_plain({text}), {HELPERS}.{configuration})")


def test_an_email_goes_to_allowed_recipients_of_an_enabled_integration(sql, database):
    sql(f"create notification integration {database} type = email enabled = true allowed_recipients = ('a@x.org')")
    to_a = f"email_integration_config('{database}', 'Down', array_construct('a@x.org'))"
    assert send(sql, "'one\\n\"two\"'", to_a) == [("Enqueued notifications",)]
    for configuration, problem in [
        (to_a.replace("a@", "b@"), "not in the ALLOWED_RECIPIENTS"),
        (to_a.replace("Down", "x" * 257), "at most 256"),
        (f"integration('{database}')", "DEFAULT_RECIPIENTS"),
        ("integration('nowhere')", "does not exist"),
    ]:
        with pytest.raises(ProgrammingError, match=problem):
            send(sql, "'x'", configuration)
    sql(f"alter notification integration {database} set default_recipients = ('a@x.org')")
    send(sql, "'x'", f"integration('{database}')")
    sql(f"alter notification integration {database} set enabled = false")
    with pytest.raises(ProgrammingError, match="not enabled"):
        send(sql, "'x'", to_a)
    assert [(each["to"], each["subject"], each["text"]) for each in messages(sql, database)] == [
        (["a@x.org"], "Down", 'one\n"two"'),
        (["a@x.org"], "Snowflake Email Notification", "x"),
    ]


def test_a_webhook_fills_its_template_and_needs_its_secret(sql, database):
    sql("create secret public.hook type = generic_string secret_string = 'T0/B0/XX'")
    for options, problem in [(SLACK, "Content-Type"), (SLACK.replace("slack", "other") + JSON, "Slack, Teams")]:
        with pytest.raises(ProgrammingError, match=problem):
            sql(f"create notification integration {database} {options}")
    sql(f"create notification integration {database} {SLACK} webhook_secret = public.hook {JSON}")
    hook = f"integration('{database}')"
    send(sql, f"{HELPERS}.sanitize_webhook_content('a SNOWFLAKE_WEBHOOK_SECRET')", hook)
    send(sql, "'a \" b'", hook)
    assert messages(sql, database)[0]["body"] == '{"text": "a REDACTED"}'
    history = f"table(information_schema.notification_history(integration_name => '{database}'))"
    assert sql(f"select message_source, status from {history} order by created") == [
        ("STORED_PROCEDURE", "SUCCESS"),
        ("STORED_PROCEDURE", "FAILURE"),
    ]
    assert "T0/B0" not in str(sql(f"desc integration {database}"))
    sql(f"create role {database}")
    sql(f"grant usage on integration {database} to role {database}")
    sql(f"grant role {database} to role accountadmin")
    sql(f"use role {database}")
    sql("use secondary roles none")
    with pytest.raises(ProgrammingError, match="not authorized"):
        sql(f"""call system$send_snowflake_notification('{{"text/plain": "x"}}', '{{"{database}": {{}}}}')""")
