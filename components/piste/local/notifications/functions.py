"""The functions of SNOWFLAKE.NOTIFICATION, which build the arguments of SYSTEM$SEND_SNOWFLAKE_NOTIFICATION."""

from sqlglot import exp

from piste.local.errors import compilation
from piste.local.sql.functions import apply
from piste.local.sql.scopes import Scope, user_scalar_functions
from piste.local.sql.values import Value
from piste.local.syntax.parsing import Name, display

SECRET_PLACEHOLDER, MESSAGE_PLACEHOLDER = "SNOWFLAKE_WEBHOOK_SECRET", "SNOWFLAKE_WEBHOOK_MESSAGE"
CONTENT_TYPES = {"TEXT_PLAIN": "text/plain", "TEXT_HTML": "text/html", "APPLICATION_JSON": "application/json"}
EMAIL_OPTIONS = ("subject", "toAddress", "ccAddress", "bccAddress")
_ARGUMENTS = dict.fromkeys([*CONTENT_TYPES, "INTEGRATION", "SANITIZE_WEBHOOK_CONTENT"], range(1, 2)) | {
    "EMAIL_INTEGRATION_CONFIG": range(3, 6)
}


def helper_call(scope: Scope, name: Name, nodes: list[exp.Expr]) -> Value | None:
    if name[:-1] != ("SNOWFLAKE", "NOTIFICATION") or name[-1] not in _ARGUMENTS:
        return None
    if len(nodes) not in _ARGUMENTS[name[-1]]:
        raise compilation(f"Invalid number of arguments for function {display(name)}: {len(nodes)}", 1044, "42P13")
    first, *others = (node.copy() for node in nodes)
    text = exp.Literal.string
    if name[-1] == "SANITIZE_WEBHOOK_CONTENT":
        return apply(
            scope, "REGEXP_REPLACE", [first, text(f"{SECRET_PLACEHOLDER}|{MESSAGE_PLACEHOLDER}"), text("REDACTED")]
        )
    if name[-1] in CONTENT_TYPES:
        return apply(scope, "TO_JSON", [_object(text(CONTENT_TYPES[name[-1]]), first)])
    options = (part for key, node in zip(EMAIL_OPTIONS, others, strict=False) for part in (text(key), node))
    return apply(scope, "TO_JSON", [_object(first, _object(*options))])


def _object(*members: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this="OBJECT_CONSTRUCT", expressions=list(members))


user_scalar_functions.append(helper_call)
