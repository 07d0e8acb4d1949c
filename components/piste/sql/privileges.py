"""Turns Snowflake's refusals into the privilege that is missing, and the statement that grants it."""

import re
from dataclasses import dataclass

_PART = r'(?:"(?:[^"]|"")+"|[\w$]+)'
_NAME = rf"{_PART}(?:\.{_PART})*(?:\([\w, ]*\))?"

# Snowflake says this much only in some refusals, so the statement is the other source.
_STATED = re.compile(
    rf"role (?P<role>{_PART})[^.]*? must have (?P<privilege>[A-Z ]+?|at least one privilege) granted on "
    rf"(?P<kind>[A-Z][A-Z_ ]*) (?P<name>{_NAME})\.(?: |$)"
)
_STATING_SENTENCE = re.compile(rf"(?<=\. )(?:\w+ ){{1,3}}{_STATED.pattern}")
_REFUSED = re.compile(r"Insufficient privileges to operate on (?P<kind>[a-z_ ]+) '(?P<name>.+?)'")
MISSING_CODES = (2003, 2043)  # Snowflake's errors for what does not exist, or is hidden from the role
_UNSEEN = re.compile(r"(?P<kind>[A-Z][a-z]+(?: [a-z]+)?) '(?P<name>.+?)' does not exist or not authorized")
_HIDDEN = re.compile(r"(?P<kind>[A-Z][a-z]+(?: [a-z]+)?) '(?P<name>.+?)' already exists, but current role has no priv")
_NO_WAREHOUSE = re.compile(r"Nonexistent (?P<kind>warehouse) (?P<name>.+?) was specified")
_NONE_ACTIVE = re.compile(r"No active warehouse selected in the current session|An active warehouse is required[^.]*")
_OWNER_LACKS = re.compile(
    r"(?P<privilege>EXECUTE (?:MANAGED )?TASK|USAGE) privilege (?:on the task's (?P<kind>\w+) (?P<name>.+? )??)?"
    rf"must be granted to owner role(?: (?P<role>{_PART}))?"
)
_CREATION = re.compile(
    r"CREATE (?:OR \w+ )?(?:TEMPORARY |TRANSIENT |SECURE )?((?:FILE|MATERIALIZED|DYNAMIC) \w+|\w+)", re.IGNORECASE
)

_BY_VERB = {
    r"ALTER TASK .* (?:RESUME|SUSPEND)$|EXECUTE TASK": "OPERATE",
    "ALTER|DROP|GRANT|REVOKE|CREATE OR": "OWNERSHIP",
    "INSERT": "INSERT",
    "UPDATE": "UPDATE",
    "DELETE": "DELETE",
    "PUT|REMOVE|COPY FILES INTO": "WRITE",
}
_BY_KIND = {"TABLE": "SELECT", "VIEW": "SELECT", "STREAM": "SELECT", "STAGE": "READ", "TASK": "MONITOR"}
_SHORT_RETENTION = "Exceeds maximum allowable retention time (1 day"
_EDITION = "More needs Enterprise Edition and a table that is not transient; lower retention= to a day"
_ADMINISTRATOR = "ACCOUNTADMIN"
_CONTAINERS = ("ACCOUNT", "DATABASE", "SCHEMA")


@dataclass(frozen=True)
class _Lack:
    role: str
    privilege: str
    securable: str

    def __str__(self) -> str:
        granted = "READ, WRITE" if self.privilege == "WRITE" else self.privilege
        keeping = " COPY CURRENT GRANTS" if self.privilege == "OWNERSHIP" else ""
        return (
            f"the role {self.role} lacks {self.privilege} on {self.securable}; "
            f"have an administrator run: GRANT {granted} ON {self.securable} TO ROLE {self.role}{keeping}"
        )


def with_fix(reason: str, role: str = "", sql: str = "", *, owns_tasks: bool = False, in_step: bool = False) -> str:
    """Snowflake's message, followed by what to grant if it is about privileges. `role` is the session's, as SQL."""
    text = " ".join(reason.split())
    if role and (found := _NONE_ACTIVE.search(text)):
        return (
            f"{text[: found.end()]}. Set SNOWFLAKE_WAREHOUSE to one that the role {role} may use. If there is none, "
            f"have an administrator run: GRANT USAGE ON WAREHOUSE <name> TO ROLE {role}"
        )
    if _SHORT_RETENTION in text and _EDITION not in text:
        return f"{reason.rstrip()} {_EDITION}"
    lack = _lack(text, role, " ".join(sql[:2000].split()), role if owns_tasks else "<the task's owner>")
    if lack is None or "have an administrator run" in text:
        return reason
    advice = f"If it exists, {lack}" if _unseen(text) else f"So {lack}"
    if _unseen(text) and lack.role == _ADMINISTRATOR:  # it inherits from nearly every role, so a grant is no fix
        advice = (
            f"So {lack.securable} does not exist, unless a role that is not under {lack.role} owns it; check the name"
        )
        if in_step and lack.securable.startswith("TABLE "):
            advice += ", and that what makes it is in the pipeline's steps= or streams="
    refusal = _STATING_SENTENCE.sub("", reason.rstrip(), count=1)  # the advice says it again
    return f"{refusal.rstrip().removesuffix('.')}. {advice}"


def _lack(text: str, role: str, sql: str, task_owner: str) -> _Lack | None:
    if stated := _STATED.search(text):
        kind, name, privilege = stated["kind"].replace("_", " "), stated["name"], stated["privilege"]
        privilege = privilege if privilege.isupper() else _needed(kind, name, sql)
        return _Lack(stated["role"], privilege, _securable(kind, name))
    if found := _OWNER_LACKS.search(text):
        securable = _securable((found["kind"] or "account").upper(), (found["name"] or "<its name>").strip())
        return _Lack(found["role"] or task_owner, found["privilege"], securable)
    if not role or not (found := _HIDDEN.search(text) or _REFUSED.search(text) or _unseen(text)):
        return None
    kind, name, created = found["kind"].upper().replace("_", " "), found["name"], _CREATION.match(sql)
    kind = "TABLE" if kind == "OBJECT" else kind
    if found.re is _HIDDEN:
        privilege = "USAGE" if kind == "SCHEMA" else "OWNERSHIP"
    elif found.re is _REFUSED and kind in _CONTAINERS and created:
        privilege = f"CREATE {created[1].upper()}"
    else:
        privilege = _needed(kind, name, sql)
    return _Lack(role, privilege, _securable(kind, name))


def _unseen(text: str) -> re.Match[str] | None:
    return _UNSEEN.search(text) or _NO_WAREHOUSE.search(text)


def _needed(kind: str, name: str, sql: str) -> str:
    """What the statement needs of the object: more if it is the one that it changes."""
    if kind == "TAG" and not re.match(r"\w+ (OR \w+ )?TAG ", sql, re.IGNORECASE):
        return "APPLY"
    target = re.split(r" (?:SELECT|FROM @|AS|SET|USING|ON TABLE) ", sql, maxsplit=1, flags=re.IGNORECASE)[0]
    is_target = name.rpartition(".")[2].upper() in target.upper()
    if is_target and (kind not in _CONTAINERS or f" {kind} " in target.upper()):
        for verb, privilege in _BY_VERB.items():
            if re.match(verb, sql, re.IGNORECASE):
                return privilege
    return _BY_KIND.get(kind, "USAGE")


def _securable(kind: str, name: str) -> str:
    return kind if kind == "ACCOUNT" else f"{kind} {name}"
