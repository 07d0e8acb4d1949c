"""A node's settings that describe its table, as the arguments of its step."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from piste.declare.columns import Column
from piste.declare.datasets.derived import MIN_LAG_SECONDS
from piste.declare.expressions import check_expression
from piste.declare.model import check_duration
from piste.declare.names import stored_column
from piste.declare.parsing import tokens
from piste.declare.privileges import checked_grants
from piste.declare.sources import Select
from piste.importers.dbt.manifest import Findings, Node
from piste.sql.quoting import identifier

DYNAMIC = "dynamic_table"

_EVERY = ("grants", "persist_docs", "query_tag")
_TABLE = (*_EVERY, "cluster_by", "transient")
# The settings that this module gives a meaning, by materialization.
HONOURED = {
    "table": _TABLE,
    "incremental": _TABLE,
    "snapshot": _TABLE,
    "seed": _EVERY,
    "view": _EVERY,
    DYNAMIC: (*_EVERY, "target_lag"),
}
_DEFAULTS = (
    ("initialize", "on_create"),
    ("refresh_mode", "auto"),
    ("store_failures_as", "ephemeral"),
    ("table_format", "default"),
)


class Properties:
    """`types` has a seed's columns. What `ignore` names is left out."""

    def __init__(self, node: Node, findings: Findings, sql: str, types: dict[str, str]) -> None:
        self._node, self._sql, self._types = node, sql, types
        self._kind = str(node.config.get("materialized"))
        self._comments: dict[str, str] = {}
        self.arguments: dict[str, Any] = {}
        readers: dict[str, Callable[[Any], None]] = {
            "persist_docs": self._persist_docs,
            "grants": self._grants,
            "cluster_by": self._cluster_by,
            "transient": lambda _: self.arguments.update(transient=True),
            "query_tag": lambda tag: self.arguments.update(session={"QUERY_TAG": str(tag)}),
        }
        for key, read in readers.items():
            value = node.config.get(key)
            if key in HONOURED.get(self._kind, ()) and is_on(key, value) and not findings.is_ignored(key):
                try:
                    read(value)
                except ValueError as error:
                    findings.unsupported(key, str(error))

    def columns(self) -> dict[str, str | Column]:
        """The step's `columns=`."""
        comments = {identifier(name): comment for name, comment in self._comments.items()}
        described = {name: Column(self._types.get(name), comment=comment) for name, comment in comments.items()}
        return {**self._types, **described}

    def _persist_docs(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise ValueError(f"is {value!r:.80}; write it as {{relation: true, columns: true}}")
        if value.get("relation") and self._node.description:
            self.arguments["comment"] = _comment(self._node.description)
        documented = {name: column for name, column in self._node.columns.items() if column.description}
        if not (value.get("columns") and documented):
            return
        if self._kind == DYNAMIC:
            raise ValueError("a dynamic table's columns get no comments; set columns: false")
        returned = list(self._types) or _column_names(self._sql)
        if returned is None:
            raise ValueError(
                "dbt comments on those columns that exist, and the query's * does not tell them; "
                "list the columns in its last SELECT, or set columns: false"
            )
        names = [stored_column(name) for name in returned]
        if self._kind == "snapshot" and (own := [n for n in documented if n.upper() not in map(str.upper, names)]):
            raise ValueError(f"describes {own[0]}, and only a column of the snapshot's query gets a comment")
        for name in names:
            column = documented.get(name.upper()) or documented.get(name.lower()) or documented.get(name)
            if column and (self._kind == "view" or not column.quote or column.name in names):
                self._comments[name] = _comment(column.description)

    def _grants(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise ValueError(f"is {value!r:.80}; write it as {{select: [role]}}")
        grants: dict[str, list[str]] = {}
        for privilege, roles in value.items():
            grants.setdefault(privilege.removeprefix("+"), []).extend(_texts(roles))
        keyword = {"view": "VIEW", DYNAMIC: "DYNAMIC TABLE"}.get(self._kind, "TABLE")
        self.arguments["grants"] = checked_grants(grants, keyword)

    def _cluster_by(self, value: Any) -> None:
        """dbt joins the parts, so one of them may hold several."""
        text, parts, start, depth = ", ".join(_texts(value)), [], 0, 0
        for token in tokens(text):
            depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
            if token.token_type == TokenType.COMMA and not depth:
                parts.append(text[start : token.start].strip())
                start = token.end + 1
        parts.append(text[start:].strip())
        for part in parts:
            check_expression("its part", part, None)
        self.arguments["cluster_by"] = parts


def target_lag(config: dict[str, Any]) -> timedelta:
    value = config.get("target_lag")
    if not (found := re.fullmatch(r"\s*(\d{1,8})\s*(second|minute|hour|day)s?\s*", str(value).lower())):
        raise ValueError(f"target_lag: {value!r:.80} does not carry over; give a time, or name the model in skip=")
    lag = timedelta(**{f"{found[2]}s": int(found[1])})
    check_duration("target_lag", lag, seconds=MIN_LAG_SECONDS, days=365)
    return lag


def is_on(key: str, value: Any) -> bool:
    """Whether a setting asks for anything."""
    if isinstance(value, dict):
        return bool(value.get("enforced") if key == "contract" else any(value.values()))
    return bool(value) and (key, str(value).lower()) not in _DEFAULTS


def _column_names(sql: str) -> list[str] | None:
    """Also looks through the `select * from final` that many models end with."""
    select = Select.parse(sql)
    if select.column_names:
        return select.column_names
    query: exp.Expr = select.tree
    ctes = {cte.alias.upper(): cte for cte in select.tree.ctes}
    while True:
        last = query.copy()
        last.set("with_", None)
        found = re.fullmatch(r"SELECT \* FROM (\w+)", last.sql(comments=False))
        if not found:
            return Select.parse(query.sql("snowflake")).column_names
        cte = ctes.pop(found[1].upper(), None)
        if not cte or cte.alias_column_names or cte.this.args.get("with_"):
            return None
        query = cte.this


def _comment(description: str) -> str:
    """As dbt writes it."""
    return description.replace("$", "[$]")


def _texts(value: object) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value]) if each]
