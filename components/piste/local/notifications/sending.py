"""SYSTEM$SEND_SNOWFLAKE_NOTIFICATION. It checks a message as Snowflake would, and then only records it."""

import json
from typing import Any

from piste.local.access.integrations import KIND
from piste.local.core.catalog import Entry
from piste.local.core.notification_log import record_message, recorded_messages
from piste.local.core.objects import only
from piste.local.core.registry import system_function
from piste.local.core.session import Session
from piste.local.errors import SqlError
from piste.local.notifications import integrations as options
from piste.local.notifications.functions import CONTENT_TYPES, EMAIL_OPTIONS, MESSAGE_PLACEHOLDER
from piste.local.syntax.parsing import parse_name

SEND = "SYSTEM$SEND_SNOWFLAKE_NOTIFICATION"


@system_function(SEND)
def send(session: Session, arguments: list[Any]) -> str:
    if len(arguments) != 2:
        raise _refused("it takes a message and an integration")
    contents, configurations = map(_members, arguments)
    if not contents.keys() <= {*CONTENT_TYPES.values()} or not all(isinstance(it, str) for it in contents.values()):
        raise _refused(f"a message is text of the type {' or '.join(CONTENT_TYPES.values())}")
    messages = []
    for name, given in configurations.items():
        entry = session.find(KIND, parse_name(name), "USAGE")
        if entry.properties.get("DIRECTION") != "OUTBOUND" or not isinstance(given, dict):
            raise _refused(f"{entry.name} must be a notification integration, with an object of options")
        if not entry.properties["ENABLED"]:
            raise _refused(f"the integration {entry.name} is not enabled")
        is_email = entry.properties["TYPE"] == "EMAIL"
        only(given, EMAIL_OPTIONS if is_email else (), f"a message through {entry.name}")
        messages.append(
            (entry.name, _email(entry, contents, given) if is_email else _request(session, entry, contents))
        )
    for name, message in messages:
        record_message(session.engine, name, message)
    return "Enqueued notifications"


@system_function("SYSTEM$LOCAL_MESSAGES")
def local_messages(session: Session, arguments: list[Any]) -> str:
    """Only the local account has it: what would have been sent, as JSON."""
    return json.dumps(recorded_messages(session.engine))


def _members(argument: Any) -> dict[str, Any]:
    """Those of a JSON object, or of an array of them."""
    try:
        value = json.loads(argument) if isinstance(argument, str) else argument
        objects = [json.loads(each) for each in value] if isinstance(value, list) else [value]
        members = [member for each in objects for member in each.items()]
    except (ValueError, TypeError, AttributeError):
        raise _refused("each argument is a JSON object as text, or an array of those") from None
    if not members or len(dict(members)) < len(members):
        raise _refused("give at least one content type and one integration, and each only once")
    return dict(members)


def _email(entry: Entry, contents: dict[str, str], given: dict[str, Any]) -> dict[str, Any]:
    text = contents.get("text/plain", contents.get("text/html"))
    to = given.get("toAddress") or entry.properties.get(options.RECIPIENTS)
    if text is None or not to:
        raise _refused(f"an email needs text or HTML, and toAddress or the integration's {options.RECIPIENTS}")
    lines = [to, given.get("ccAddress") or [], given.get("bccAddress") or []]
    if not all(isinstance(line, list) for line in lines):
        raise _refused("addresses go in an array")
    everyone = [options.checked_address(address) for line in lines for address in line]
    allowed = {address.lower() for address in entry.properties.get(options.ALLOWED) or everyone}
    if strangers := [address for address in everyone if address.lower() not in allowed]:
        raise _refused(f"the recipients {', '.join(strangers)} are not in the {options.ALLOWED} of {entry.name}")
    subject = given.get("subject", entry.properties.get(options.SUBJECT) or "Snowflake Email Notification")
    return {"to": everyone, "subject": options.checked_subject(subject), "text": text}


def _request(session: Session, entry: Entry, contents: dict[str, str]) -> dict[str, Any]:
    """The secret stays a placeholder. Snowflake promises no escaping, so the text goes into the template as it is."""
    if secret := entry.properties.get(options.SECRET):
        session.find("SECRET", parse_name(secret), "READ")
    text = next(iter(contents.values()))
    body = (entry.properties.get(options.TEMPLATE) or MESSAGE_PLACEHOLDER).replace(MESSAGE_PLACEHOLDER, text)
    if "json" in options.content_type(entry.properties):
        try:
            json.loads(body)
        except ValueError:
            return {"text": text, "body": body, "error": "The body of the request is not valid JSON."}
    return {"text": text, "body": body}


def _refused(problem: str) -> SqlError:
    return SqlError(1008, "22023", f"{SEND} failed: {problem}.")
