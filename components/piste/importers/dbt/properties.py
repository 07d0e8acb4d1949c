"""A node's settings that describe its table, as the arguments of its step."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlglot import exp

from piste.declare.columns import Column
from piste.declare.datasets.derived import MIN_LAG_SECONDS
from piste.declare.model import check_duration
from piste.declare.names import stored_column
from piste.declare.parsing import split
from piste.declare.pipelines.sessions import checked_session
from piste.declare.privileges import checked_grants
from piste.declare.sources import Select
from piste.importers.dbt.manifest import Findings, Node
from piste.importers.dbt.settings import expressions_of, texts
from piste.sql.column_types import parse_type
from piste.sql.quoting import identifier

DYNAMIC = "dynamic_table"

_EVERY = ("grants", "persist_docs", "query_tag")
_TABLE = (*_EVERY, "cluster_by", "transient")
# The settings that this module gives a meaning, by materialization.
HONOURED = {
    "table": (*_TABLE, "contract", "sql_header"),
    "incremental": (*_TABLE, "contract", "sql_header"),
    "snapshot": _TABLE,
    "seed": _EVERY,
    "view": (*_EVERY, "contract", "sql_header"),
    DYNAMIC: (*_EVERY, "target_lag"),
}
_PARAMETER = r"(\w+)\s*=\s*('[^'\\{]*'|[0-9]+\b|true\b|false\b)"  # text with no escape, and no Jinja
_ALTER_SESSION = re.compile(rf"alter\s+session\s+set((?:[\s,]+{_PARAMETER})+)", re.IGNORECASE)
_DEFAULTS = (
    ("initialize", "on_create"),
    ("on_error", "skip_children"),
    ("refresh_mode", "auto"),
    ("store_failures_as", "ephemeral"),
    ("table_format", "default"),
)


class Properties:
    """`types` has a seed's columns, and `added` those that a snapshot adds. What `ignore` names is left out."""

    def __init__(self, node: Node, findings: Findings, sql: str, types: dict[str, str], added: list[str]) -> None:
        self._node, self._sql, self._types, self._added = node, sql, types, added
        self._findings = findings
        self.contract: dict[str, Column] = {}
        self._kind = str(node.config.get("materialized"))
        self._comments: dict[str, str] = {}
        self.arguments: dict[str, Any] = {}
        readers: dict[str, Callable[[Any], None]] = {
            "contract": self._contract,
            "persist_docs": self._persist_docs,
            "grants": self._grants,
            "cluster_by": self._cluster_by,
            "transient": lambda _: self.arguments.update(transient=True),
            "query_tag": lambda tag: self.arguments.update(session={"QUERY_TAG": str(tag)}),
            "sql_header": self._sql_header,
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
        if self.contract:
            return {name: replace(column, comment=comments.get(name)) for name, column in self.contract.items()}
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
        returned = list(self._types or self.contract) or column_names(self._sql)
        if returned is None:
            raise ValueError(
                "dbt comments on those columns that exist, and the query's * does not tell them; "
                "list the columns in its last SELECT, or set columns: false"
            )
        names = [stored_column(name) for name in (*returned, *self._added)]
        for name in names:
            column = documented.get(name.upper()) or documented.get(name.lower()) or documented.get(name)
            if column and (self._kind == "view" or not column.quote or column.name in names):
                self._comments[name] = _comment(column.description)

    def _grants(self, value: Any) -> None:
        if not isinstance(value, dict):
            raise ValueError(f"is {value!r:.80}; write it as {{select: [role]}}")
        grants: dict[str, list[str]] = {}
        for privilege, roles in value.items():
            grants.setdefault(privilege.removeprefix("+"), []).extend(texts(roles))
        keyword = {"view": "VIEW", DYNAMIC: "DYNAMIC TABLE"}.get(self._kind, "TABLE")
        self.arguments["grants"] = checked_grants(grants, keyword)

    def _cluster_by(self, value: Any) -> None:
        self.arguments["cluster_by"] = expressions_of({"its part": value}, "its part")

    def _sql_header(self, value: Any) -> None:
        """It may only set session parameters, which the step's task then has."""
        session = dict(self.arguments.get("session", {}))
        for statement in split(str(value)):
            if not (found := _ALTER_SESSION.fullmatch(statement.strip())):
                raise ValueError(f"{statement!r:.80} does not carry over; use a pre-hook")
            for name, text in re.findall(_PARAMETER, found[1], re.IGNORECASE):
                is_text = text.startswith("'")
                session[name.upper()] = (
                    text[1:-1] if is_text else int(text) if text.isdigit() else text.lower() == "true"
                )
        self.arguments["session"] = checked_session(session)

    def _contract(self, _: Any) -> None:
        """Of the constraints, Snowflake enforces only NOT NULL, and dbt leaves out a CHECK."""
        columns = self._node.columns.values()
        constraints = (*self._node.constraints, *(each for column in columns for each in column.constraints))
        if self._kind != "view" and (others := sorted({each.type for each in constraints} - {"not_null", "check"})):
            self._findings.unsupported(
                "constraints", f"Piste declares no {' or '.join(others)} constraint; a dbt test can check the same rule"
            )
        contract = {}
        for column in columns:
            try:
                kind = str(parse_type(column.data_type or ""))
            except ValueError as error:
                raise ValueError(f"column {column.name!r}: {error}") from None
            not_null = self._kind != "view" and any(each.type == "not_null" for each in column.constraints)
            name = identifier(column.name if column.quote else stored_column(column.name))
            contract[name] = Column(kind, not_null=not_null)
        if not contract:
            raise ValueError("is enforced, and has no columns; list each with its data_type")
        self.contract = contract


def target_lag(config: dict[str, Any]) -> timedelta:
    value = config.get("target_lag")
    if not (found := re.fullmatch(r"\s*(\d{1,8})\s*(second|minute|hour|day)s?\s*", str(value).lower())):
        raise ValueError(f"target_lag: {value!r:.80} does not carry over; give a time, or name the model in skip=")
    lag = timedelta(**{f"{found[2]}s": int(found[1])})
    check_duration("target_lag", lag, seconds=MIN_LAG_SECONDS, days=365)
    return lag


def is_on(key: str, value: Any) -> bool:
    """Whether a setting asks for anything."""
    if key == "freshness" and isinstance(value, dict):  # only dbt's own scheduler reads build_after
        return any(limit for name, limit in value.items() if name != "build_after")
    if isinstance(value, dict):
        return bool(value.get("enforced") if key == "contract" else any(value.values()))
    return bool(value) and (key, str(value).lower()) not in _DEFAULTS


def column_names(sql: str) -> list[str] | None:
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
