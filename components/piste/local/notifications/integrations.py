"""Notification integrations for email, webhooks and outbound queues."""

import re
from typing import Any

from piste.local.access.integrations import KIND, named_integration
from piste.local.core.objects import Create, only, read_set, set_options
from piste.local.core.privileges import OWNERSHIP
from piste.local.core.registry import statement
from piste.local.core.results import Result
from piste.local.core.session import Session
from piste.local.errors import compilation, unsupported
from piste.local.files.format_options import boolean, invalid_value, string, strings
from piste.local.procedures.external_access import names
from piste.local.syntax.parsing import Parser, display

ALLOWED, RECIPIENTS, SUBJECT = "ALLOWED_RECIPIENTS", "DEFAULT_RECIPIENTS", "DEFAULT_SUBJECT"
URL, SECRET, TEMPLATE, HEADERS = "WEBHOOK_URL", "WEBHOOK_SECRET", "WEBHOOK_BODY_TEMPLATE", "WEBHOOK_HEADERS"
MAX_SUBJECT = 256
MAX_ALLOWED = 50
_OPTIONS = {"EMAIL": (ALLOWED, RECIPIENTS, SUBJECT), "WEBHOOK": (URL, SECRET, TEMPLATE, HEADERS)}
_QUEUES = {
    "AWS_SNS": ("AWS_SNS_TOPIC_ARN", "AWS_SNS_ROLE_ARN"),
    "AZURE_EVENT_GRID": ("AZURE_EVENT_GRID_TOPIC_ENDPOINT", "AZURE_TENANT_ID"),
    "GCP_PUBSUB": ("GCP_PUBSUB_TOPIC_NAME",),
}
_WEBHOOKS = re.compile(
    r"https://(hooks\.slack\.com/services/.*|[\w.-]+\.logic\.azure\.com/workflows/.*"
    r"|default[\w.-]+\.environment\.api\.powerplatform\.com/powerautomate/automations/direct/workflows/.*"
    r"|events\.pagerduty\.com/v2/enqueue|api-private\.atlassian\.com/automation/webhooks/jira/.*"
    r"|[\w-]+\.service-now\.com/.*)"
)


@statement("CREATE NOTIFICATION INTEGRATION", commits=True)
def create(session: Session, p: Parser) -> Result:
    draft = Create.parse(p, session, KIND, written="NOTIFICATION INTEGRATION")
    only({"OR ALTER": None} if draft.or_alter else {}, (), "CREATE NOTIFICATION INTEGRATION")
    options = p.options()
    p.end()
    kind = {"TYPE": str(options.pop("TYPE", "")).upper(), "DIRECTION": "OUTBOUND"}
    if kind["TYPE"] not in _OPTIONS:
        kind |= {name: str(options.pop(name, "")).upper() for name in ("DIRECTION", "NOTIFICATION_PROVIDER")}
        if (kind["TYPE"], kind["DIRECTION"]) != ("QUEUE", "OUTBOUND") or kind["NOTIFICATION_PROVIDER"] not in _QUEUES:
            queues = f"an OUTBOUND QUEUE on {', '.join(_QUEUES)}"
            raise unsupported(f"a notification integration other than EMAIL, WEBHOOK or {queues}")
    only(options, _settable(kind), "CREATE NOTIFICATION INTEGRATION")
    comment = options.pop("COMMENT", None)
    properties = kind | {name: _checked(session, name, value) for name, value in options.items()}
    _check_whole(properties)
    return draft.save(properties, comment)


@statement("ALTER NOTIFICATION INTEGRATION", commits=True)
def alter(session: Session, p: Parser) -> Result:
    with session.engine.catalog.lock:
        if entry := named_integration(session, p)[1]:
            session.require(OWNERSHIP, entry)
            options = read_set(p, _settable(entry.properties), "this notification integration")
            options = {name: _checked(session, name, value) for name, value in options.items()}
            _check_whole(entry.properties | options)
            set_options(session, entry, options)
    return Result.status()


def _settable(properties: dict[str, Any]) -> tuple[str, ...]:
    return ("ENABLED", "COMMENT", *(_OPTIONS.get(properties["TYPE"]) or _QUEUES[properties["NOTIFICATION_PROVIDER"]]))


def _checked(session: Session, name: str, value: Any) -> Any:
    if value is None:
        return True if name == "ENABLED" else None
    if name == "ENABLED":
        return boolean(name, value)
    if name in (ALLOWED, RECIPIENTS):
        addresses = [checked_address(address) for address in strings(name, value)]
        if name == ALLOWED and len(addresses) > MAX_ALLOWED:
            raise invalid_value(name, len(addresses), f"at most {MAX_ALLOWED} addresses")
        return addresses
    if name == SECRET:
        return display(session.find("SECRET", names(name, [value])[0], "USAGE").path)
    if name == HEADERS:
        if not isinstance(value, dict):
            raise invalid_value(name, value, "('header' = 'value', ...)")
        return [f"{header}={text}" for header, text in value.items()]
    if name == URL and not _WEBHOOKS.fullmatch(string(name, value)):
        raise invalid_value(name, "...", "the https URL of a Slack, Teams, PagerDuty, Jira or ServiceNow webhook")
    return checked_subject(value) if name == SUBJECT else string(name, value)


def _check_whole(properties: dict[str, Any]) -> None:
    needed = (URL,) if properties["TYPE"] == "WEBHOOK" else _QUEUES.get(properties.get("NOTIFICATION_PROVIDER", ""), ())
    if absent := [name for name in ("ENABLED", *needed) if properties.get(name) is None]:
        raise compilation(f"Missing option(s): [{', '.join(absent)}]", 2029, "42601")
    if properties.get(TEMPLATE) and not content_type(properties):
        raise compilation(f"With {TEMPLATE}, {HEADERS} must include Content-Type.", 1008, "22023")


def content_type(properties: dict[str, Any]) -> str:
    headers = (header.partition("=") for header in properties.get(HEADERS) or ())
    return next((value for name, _, value in headers if name.lower() == "content-type"), "")


def checked_address(address: object) -> str:
    """Any address counts as that of a user who has verified it."""
    if not isinstance(address, str) or not re.fullmatch(r"[^@\s,]+@[^@\s,]+", address):
        raise invalid_value("recipient", address, "an email address")
    return address


def checked_subject(subject: object) -> str:
    if not isinstance(subject, str) or len(subject) > MAX_SUBJECT or re.search("[\r\n]", subject):
        raise invalid_value("subject", subject, f"one line of at most {MAX_SUBJECT} characters")
    return subject
