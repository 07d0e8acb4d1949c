"""Views and sequences."""

from dataclasses import replace
from functools import partial
from typing import Any

from piste.local.core import attachments, objects
from piste.local.core.catalog import Entry
from piste.local.core.objects import Create, only, read_set, set_options, texts
from piste.local.core.registry import statement
from piste.local.core.results import Relation, Result
from piste.local.core.session import Session
from piste.local.core.storage import Table, TableColumn
from piste.local.errors import compilation
from piste.local.sql import queries, sequences, sources
from piste.local.sql.scopes import Context
from piste.local.statements.tables import read_sequence, require_distinct
from piste.local.syntax.parsing import Parser
from piste.local.syntax.types import INTEGER, LTZ, NULL

_OPTIONS = {"VIEW": ("COMMENT", "CHANGE_TRACKING"), "SEQUENCE": ("COMMENT",), "STREAM": ("COMMENT",)}


@statement("CREATE VIEW", commits=True)
def create_view(session: Session, p: Parser) -> Result:
    create = Create.parse(p, session, "VIEW", ["TEMPORARY", "SECURE"])
    declared = read_column_names(session, p)
    p.accept("COPY GRANTS")
    options = p.options()
    only(options, _OPTIONS["VIEW"], "a view")
    p.accept("COPY GRANTS")
    p.expect("AS")
    properties = {"query": p.rest(), "text": p.text, "columns": [], "secure": "SECURE" in create.modifiers}
    entry = create.draft(properties, options.pop("COMMENT", None))
    if skipped := create.skip():
        return skipped
    existing = create.existing
    context = Context(session, describing=True, views=(existing.id,) if existing else ())
    properties |= {**options, "columns": view_columns(sources.view_relation(context, entry), declared)}
    if existing and create.or_alter:
        old, new = ([column["name"] for column in each.properties["columns"]] for each in (existing, entry))
        if [name for name in old if name in new] != [name for name in new if name in old]:
            raise compilation(f"CREATE OR ALTER cannot reorder the columns of view {entry.full_name}.")
    return create.publish(entry)


def read_column_names(session: Session, p: Parser) -> list[TableColumn]:
    """A view's list of columns, if it has one, with their comments, tags and policies."""

    def column() -> TableColumn:
        found = attachments.read_for_column(session, p, TableColumn(p.identifier(), NULL))
        return attachments.read_for_column(session, p, replace(found, comment=p.accept("COMMENT") and p.string()))

    declared = p.parenthesised(column) if p.at("(") else []
    require_distinct([each.name for each in declared])
    return declared


def view_columns(relation: Relation, declared: list[TableColumn]) -> list[dict[str, Any]]:
    columns = queries.renamed(relation, [column.name for column in declared]).columns
    require_distinct([column.name for column in columns])
    pairs = zip(declared or [TableColumn(column.name, NULL) for column in columns], columns, strict=True)
    return [replace(column, type=found.type, nullable=found.nullable).stored() for column, found in pairs]


@statement("CREATE SEQUENCE", commits=True)
def create_sequence(session: Session, p: Parser) -> Result:
    create = Create.parse(p, session, "SEQUENCE")
    only({"OR ALTER": None} if create.or_alter else {}, (), "CREATE SEQUENCE")
    p.accept("WITH")
    sequence, options = read_sequence(p), p.options()
    only(options, _OPTIONS["SEQUENCE"], "a sequence")
    p.end()
    return create.save(sequence, options.get("COMMENT"))


@statement("SHOW SEQUENCES")
def show_sequences(session: Session, p: Parser) -> Result:
    columns = texts("name database_name schema_name") | {"next_value": INTEGER, "interval": INTEGER, "created_on": LTZ}
    return objects.show(
        session,
        p,
        "SEQUENCE",
        columns | texts("owner comment owner_role_type ordered"),
        lambda entry: {
            "next_value": sequences.upcoming(session, entry.properties),
            "interval": entry.properties["increment"],
            "ordered": "Y" if entry.properties.get("ordered") else "N",
        },
    )


def _read_comment(p: Parser) -> tuple[str, str | None]:
    p.accept("COLUMN")
    return p.identifier(), p.string() if p.expect("COMMENT", "UNSET COMMENT") == "COMMENT" else None


def alter_comments(session: Session, entry: Entry, p: Parser) -> None:
    """Reads and does what follows ALTER or MODIFY, for a view or a dynamic table."""
    comments = p.parenthesised(lambda: _read_comment(p)) if p.at("(") else p.separated(lambda: _read_comment(p))
    p.end()
    comment_columns(session, entry, dict(comments))


def comment_columns(session: Session, entry: Entry, comments: dict[str, str | None]) -> None:
    with session.engine.catalog.lock:
        view = Table(entry)
        changed = {name: replace(view.column(name), comment=text) for name, text in comments.items()}
        set_options(session, entry, {"columns": [changed.get(each.name, each).stored() for each in view.columns]})


def _alter(session: Session, p: Parser, kind: str) -> Result:
    if entry := objects.find_to_alter(session, p, kind):
        if kind != "STREAM" and p.accept("RENAME TO"):
            objects.rename(session, entry, p.final_name())
        elif kind == "VIEW" and (action := p.accept("SET SECURE", "UNSET SECURE")):
            p.end()
            set_options(session, entry, {"secure": action == "SET SECURE"})
        elif kind == "VIEW" and p.accept("ALTER", "MODIFY"):
            alter_comments(session, entry, p)
        else:
            set_options(session, entry, read_set(p, _OPTIONS[kind], f"a {kind.lower()}"))
    return Result.status()


for _kind in _OPTIONS:
    statement(f"ALTER {_kind}", commits=True)(partial(_alter, kind=_kind))
    statement(f"DROP {_kind}", commits=True, query_type="DROP")(partial(objects.drop, kind=_kind))
