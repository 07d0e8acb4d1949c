"""Views, materialized views, dynamic tables and refreshed tables. They are one kind, so that one can become another."""

from collections.abc import Sequence
from dataclasses import replace

from piste.contract.hashing import short_hash
from piste.provider.account import Row
from piste.provider.errors import DeployError
from piste.provider.kinds.base import Live, ObjectKind
from piste.provider.kinds.table import row_count
from piste.provider.operation import Operation
from piste.provider.policies import refuse_blind_copy, refuse_open_copy, refuse_unfit
from piste.provider.table_properties import LiveProperties, require_tags
from piste.specs.marks import Mark, marked, split_comment
from piste.specs.names import UNKNOWN
from piste.specs.views import ViewSpec
from piste.sql import column_changes
from piste.sql.dynamic_tables import is_dynamic, lag_seconds
from piste.sql.flags import is_true
from piste.sql.quoting import identifier, literal
from piste.sql.scanning import same_sql, tokens, trimmed
from piste.sql.tables import TableProperties, view_columns

INVALID = "invalid"
_NO_DIGEST_YET = "new"
_DESCRIBED = "described"  # in the mark of a view whose list of columns and whose tags are of Piste's making


class ViewKind(ObjectKind[ViewSpec]):
    spec = ViewSpec
    keyword = "VIEW"

    def keyword_of(self, spec: ViewSpec) -> str:
        return spec.sort.upper()

    def blank(self, identity: str) -> ViewSpec:
        return self.located(identity).replace(query="")

    def read(self, op: Operation, like: ViewSpec) -> Live[ViewSpec] | None:
        blank = like.replace(lag_seconds=None, warehouse=None)
        for row in op.account.find("VIEWS", like.path):
            if not is_true(row["is_materialized"]):
                return self._defined(row, blank.replace(sort="view"), like)
            for details in op.account.find("MATERIALIZED VIEWS", like.path):
                live = self._defined(details, blank.replace(sort="materialized view"), like)
                return replace(live, status=INVALID if is_true(details["invalid"]) else "")
        for row in op.account.find("TABLES", like.path):
            if not is_dynamic(row):
                # Only the mark tells a refreshed table from one that holds somebody's data.
                comment, mark = split_comment(row["comment"])
                if not (mark and mark.query):
                    return None
                query = like.query if mark.query == _query_digest(op, like) else ""
                return Live(blank.replace(sort="table", query=query, comment=comment), mark)
            for details in op.account.find("DYNAMIC TABLES", like.path):
                settings = {
                    "lag_seconds": lag_seconds(details["target_lag"]),
                    "warehouse": identifier(details["warehouse"]),
                }
                return self._defined(details, blank.replace(sort="dynamic table", **settings), like)
        return None

    def respelled(self, old: ViewSpec, new: ViewSpec) -> ViewSpec:
        same = new.query == old.query or (
            new.located and new.query not in ("", UNKNOWN) and any(same_sql(old.query, q) for q in _spellings(new))
        )
        return old.replace(query=new.query if same else old.query, adopt=new.adopt)

    def needs_repair(self, new: ViewSpec, status: str) -> bool:
        return status == INVALID or super().needs_repair(new, status)

    def plan(self, live: Live[ViewSpec] | None, new: ViewSpec, mark: Mark, columns: Sequence[str] = ()) -> list[str]:
        """The statements that make it. A refreshed table is made empty; `apply` fills one that had rows.

        `columns` are the query's, if any has properties.
        """
        if live is None:
            return [_create(new, mark, "CREATE", columns)]
        if live.spec.sort != new.sort:
            return [f"DROP {self.keyword_of(live.spec)} {new.address}", _create(new, mark, "CREATE", columns)]
        if _is_outdated(live, new):
            return [_create(new, mark, "CREATE OR REPLACE", columns)]
        mark = replace(mark, query=live.mark.query if live.mark else "")
        settings = (setting for setting in _refreshing(new) if setting not in _refreshing(live.spec))
        statements = [f"ALTER DYNAMIC TABLE {new.address} SET {setting}" for setting in settings]
        if (live.spec.comment, live.mark) != (new.comment, mark):
            statements.append(self.set_comment(new, marked(new.comment, mark)))
        return statements

    def apply(self, op: Operation, live: Live[ViewSpec] | None, new: ViewSpec, old: ViewSpec | None) -> None:
        require_tags(op, f"{new.sort} {new.address}", new.properties)
        refuse_unfit(op, new.address, new.properties, {})
        if live and not _is_outdated(live, new):
            op.account.run(self.plan(live, new, op.mark))
            self._alter_properties(op, old.properties if old else TableProperties(), new)
            return
        if live is None and op.account.find("TABLES", new.path):
            raise DeployError(
                f"{new.address} is a table that may hold data, so it was left as it is. "
                f"Give the {new.sort} another name, or drop the table"
            )
        columns = op.account.column_names(_selecting(new) + _NO_ROWS) if new.properties.columns else []
        if missing := [name for name in new.properties.columns if name not in columns]:
            raise DeployError(f"{new.address} describes {identifier(missing[0])}, which its query does not return")
        if new.sort == "dynamic table":
            refuse_open_copy(op, new.address, new.query, new.properties)
        statements = self.plan(live, new, op.mark, columns)
        if live:
            self._refuse_harm(op, live)
            if new.sort == "table" and (live.spec.sort != "table" or row_count(op, new.address)):
                refuse_blind_copy(op, new.address)
                statements[-1] = statements[-1].removesuffix(_NO_ROWS)
            if live.spec.sort != new.sort:
                # The query is tried first, since a drop and a create are not one step as a replacement is.
                statements = [_selecting(new) + _NO_ROWS, *statements, *self._grants(op, live.spec, new)]
        for statement in statements:
            op.account.run([statement])
        if new.sort in _TABLES:
            self._alter_properties(op, TableProperties(), new)
        if new.sort == "table":
            op.account.run([self.set_comment(new, marked(new.comment, replace(op.mark, query=_query_digest(op, new))))])

    def refresh(self, op: Operation, old: ViewSpec) -> Live[ViewSpec] | None:
        live = super().refresh(op, old)
        has = LiveProperties(op, old.address, self.keyword_of(live.spec if live else old))
        return live and replace(live, spec=live.spec.replace(properties=has.seen(old.properties)))

    def _alter_properties(self, op: Operation, old: TableProperties, new: ViewSpec) -> None:
        op.account.run([*LiveProperties(op, new.address, self.keyword_of(new)).alterations(old, new.properties)])

    def _defined(self, row: Row, spec: ViewSpec, like: ViewSpec) -> Live[ViewSpec]:
        comment, mark = split_comment(row["comment"])
        text = row["text"] or ""
        words = tokens(text)
        end = next((place for place, word in enumerate(words) if word[0].upper() == "AS"), len(words))
        has_list = any(word[0] == "(" for word in words[:end])
        features = {
            "SECURE": is_true(row.get("is_secure")),
            "a list of columns or a policy": spec.sort == "view" and has_list and not (mark and mark.query),
        }
        query = trimmed(text[words[end].end() :]) if end < len(words) else ""
        found = self.respelled(spec.replace(query=query, comment=comment), like)
        return Live(found, mark, inexpressible=tuple(name for name, present in features.items() if present))

    def _refuse_harm(self, op: Operation, live: Live[ViewSpec]) -> None:
        self.refuse_inexpressible(live)
        # For a stream on a view, base_tables names the tables under the view.
        streams = [row | {"base_tables": row["table_name"]} for row in op.account.show("STREAMS", live.spec.path[:1])]
        if stream := column_changes.stream_on(live.spec.path, streams):
            raise DeployError(
                f"{live.spec.address} was left as it is, since making it anew would lose the unread changes of "
                f"the stream {stream}. Read and drop that stream, deploy, and create it again"
            )

    def _grants(self, op: Operation, old: ViewSpec, new: ViewSpec) -> list[str]:
        """The statements that grant again what it had, since COPY GRANTS does not reach from one sort to another."""
        return [
            f"GRANT SELECT ON {self.keyword_of(new)} {new.address} TO ROLE {identifier(row['grantee_name'])}"
            + (" WITH GRANT OPTION" if is_true(row["grant_option"]) else "")
            for row in op.account.query(f"SHOW GRANTS ON {self.keyword_of(old)} {old.address}")
            if (row["privilege"], row["granted_to"]) == ("SELECT", "ROLE")
        ]


_NO_ROWS = " LIMIT 0"
_TABLES = ("table", "dynamic table")


def _is_outdated(live: Live[ViewSpec], new: ViewSpec) -> bool:
    """Whether what it reads has changed. An added column counts only under `*`, where `reads` lists them all."""
    reshaped = any(new.reads.get(name) != shape for name, shape in live.spec.reads.items())
    was, now = live.spec.properties, new.properties
    is_alike = (was.tags, was.columns, was.row_access) == (now.tags, now.columns, now.row_access)
    if new.sort == "materialized view" and not is_alike:
        return True  # ALTER MATERIALIZED VIEW changes none of them
    return reshaped or live.status == INVALID or (live.spec.sort, live.spec.query) != (new.sort, new.query)


def _create(spec: ViewSpec, mark: Mark, verb: str, columns: Sequence[str]) -> str:
    properties = spec.properties
    if spec.sort in _TABLES:  # where a comment has to follow a type
        plain = {name: replace(column, comment="") for name, column in properties.columns.items()}
        properties = replace(properties, columns=plain)
    listed, protection = view_columns(columns, properties), properties.protection()
    digest = _NO_DIGEST_YET if spec.sort == "table" else _DESCRIBED if listed or protection else ""
    comment = f"COMMENT = {literal(marked(spec.comment, replace(mark, query=digest)))}"
    copying = [] if verb == "CREATE" else ["COPY GRANTS"]
    if spec.sort == "materialized view" and listed:  # only there does the list come second
        listed, copying = "", [*copying, listed.strip()]
    options = [*_refreshing(spec), comment, *copying] if spec.sort == "dynamic table" else [*copying, comment]
    query = _selecting(spec) + _NO_ROWS if spec.sort == "table" else _in_full(spec)
    return "\n".join([f"{verb} {spec.sort.upper()} {spec.address}{listed}", *options, *protection, f"AS {query}"])


def _in_full(spec: ViewSpec) -> str:
    """The provider's session is in no database."""
    from piste.compile.datasets.name_references import in_database

    return in_database(spec.query, spec.database)


def _selecting(spec: ViewSpec) -> str:
    return f"SELECT * FROM ({_in_full(spec)})"


def _refreshing(spec: ViewSpec) -> list[str]:
    return [f"TARGET_LAG = {literal(f'{spec.lag_seconds} seconds')}", f"WAREHOUSE = {spec.warehouse}"]


def _spellings(spec: ViewSpec) -> list[str]:
    try:
        return [spec.query, _in_full(spec)]
    except ValueError:  # a refresh found SQL that sqlglot cannot read
        return [spec.query]


def _query_digest(op: Operation, spec: ViewSpec) -> str:
    """A digest of the query and its columns for the mark, since a table does not keep its query."""
    columns = [(row["column_name"], row["data_type"]) for row in op.account.find("COLUMNS", spec.path)]
    return short_hash(repr(([word[0] for word in tokens(spec.query)], columns)), 12)
