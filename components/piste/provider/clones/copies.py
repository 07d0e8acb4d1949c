"""Makes the clone's schemas, tables, streams and sequences, and removes those that no resource has taken over."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, takewhile

from piste.contract.datasets import rollup
from piste.contract.layout import AUDIT, NOT_FOR_READERS, Layout
from piste.contract.positions import ddl_of
from piste.contract.restoring.past import at
from piste.contract.streams import Listed
from piste.provider.account import Account, Path, Row
from piste.provider.clones.original import Objects, Original, listed, source_of, versions_of
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.kinds.schema_contents import contents_of
from piste.specs.marks import UNCLAIMED, Mark, marked, split_comment
from piste.sql.quoting import in_full, literal, parse_name, qualified
from piste.sql.scanning import tokens

_UNCLAIMED = f"COMMENT = {literal(str(Mark(UNCLAIMED)))}"
_KINDS = ("STREAM", "VIEW", "TABLE", "SEQUENCE")


def make_copies(account: Account, original: Original, database: str, reader: str | None) -> None:
    """Clones the original's objects into the database.

    A clone of a whole schema would keep the original's owners and grants, so each object is made alone.
    """
    paths = (*original.tables, *original.views, *original.streams, *original.sequences)
    for schema in sorted({path[0] for path in paths}):
        account.run([f"CREATE SCHEMA IF NOT EXISTS {qualified(database, schema)} {_UNCLAIMED}"])
        _copy_tags(account, original, database, schema)
    withheld = set(with_rejected_values(original.tables, original.database)) if reader else set()
    statements = []
    for path, row in original.tables.items():
        name = qualified(database, *path)
        kind = "TRANSIENT TABLE" if row["kind"] == "TRANSIENT" else "TABLE"
        instant = f" {at(original.at)}" if _has_history(row) else ""
        statements.append(f"CREATE OR REPLACE {kind} {name} CLONE {original.name(path)}{instant}")
        if path in withheld:
            statements.append(f"REVOKE SELECT ON TABLE {name} FROM ROLE {reader}")
        statements.append(f"ALTER TABLE {name} SET COMMENT = {_comment(row)}")
    account.run([*statements, *_followers(account, original, database), *_own_defaults(account, original, database)])
    present = [path for path, row in original.tables.items() if not _has_history(row)]
    for path, version in versions_of(account, original.database, present).items():
        if version != original.versions.get(path):
            raise DeployError(
                f"{original.name(path)} changed while it was cloned, and has no time travel; run `pulumi up` again"
            )


def layouts_of(tables: Objects, database: str) -> list[Layout]:
    """Where the pipelines among these tables keep their own."""
    return [
        Layout(schema, name.removesuffix(AUDIT), database)
        for (schema, name), row in tables.items()
        if name.endswith(AUDIT) and split_comment(row["comment"])[1]
    ]


def remove_copies(account: Account, database: str, stack: str) -> None:
    """A schema that the clone made goes with whatever its runs left there, unless a stack still has something in it."""
    found = [(kind, *entry) for kind in _KINDS for entry in listed(account, f"{kind}S", database).items()]
    found += [("STAGE", *entry) for entry in listed(account, "STAGES", database).items()]
    in_use = {path[0] for _, path, row in found if _stack_of(row) not in (None, UNCLAIMED)}
    made = {row["name"] for row in account.show("SCHEMAS", (database,)) if _stack_of(row) == UNCLAIMED} - in_use
    account.run(
        [
            f"DROP {kind} IF EXISTS {qualified(database, *path)}"
            for kind, path, row in found
            if _stack_of(row) == UNCLAIMED and path[0] not in made
        ]
        + [f"DROP SCHEMA IF EXISTS {qualified(database, schema)}" for schema in sorted(made)]
    )
    for row in account.show("SCHEMAS", (database,)):  # those that the stack's new tables needed
        if split_comment(row["comment"])[1] == Mark(stack) and not contents_of(account, (database, row["name"])):
            account.run([f"DROP SCHEMA IF EXISTS {qualified(database, row['name'])}"])


def _copy_tags(account: Account, original: Original, database: str, schema: str) -> None:
    """A table's clone keeps its own tags, but not those of its schema and database, which may carry a mask."""
    source = original.name((schema,))
    function = f"{qualified(original.database, 'INFORMATION_SCHEMA')}.TAG_REFERENCES({literal(source)}, 'schema')"
    for row in account.query(f"SELECT * FROM TABLE({function})"):
        tag = qualified(row["TAG_DATABASE"], row["TAG_SCHEMA"], row["TAG_NAME"])
        try:
            account.run([f"ALTER SCHEMA {qualified(database, schema)} SET TAG {tag} = {literal(row['TAG_VALUE'])}"])
        except StatementFailed as error:
            raise DeployError(
                f"{source} was not cloned, since its tag {tag} may carry a mask and cannot be set on the clone; "
                "grant APPLY on that tag, and USAGE on its schema, to the role that reads the original"
            ) from error


def _followers(account: Account, original: Original, database: str) -> Iterator[str]:
    """Streams are made before anything can write to their tables, whichever stack declares them."""
    for path, row in original.views.items():
        query = row["text"][next(word for word in tokens(row["text"]) if word[0].upper() == "AS").end() :]
        head = _with_policies_of(account, original.name(path))
        yield f"CREATE OR REPLACE VIEW {qualified(database, *path)} {head} AS {query}"
    for path, row in original.streams.items():
        source = source_of(row)[1:]
        on = f"{'VIEW' if source in original.views else 'TABLE'} {qualified(database, *source)}"
        mode = " APPEND_ONLY = TRUE" if row["mode"] == "APPEND_ONLY" else ""
        comment = _UNCLAIMED if Listed("", row).is_on_view else f"COMMENT = {_comment(row)}"
        yield f"CREATE OR REPLACE STREAM {qualified(database, *path)} ON {on}{mode} {comment}"
    for path, row in original.sequences.items():
        order = "NOORDER" if row.get("ordered") == "N" else "ORDER"
        counting = f"START = {int(row['next_value'])} INCREMENT = {int(row['interval'])} {order}"
        yield f"CREATE OR REPLACE SEQUENCE {qualified(database, *path)} {counting} {_UNCLAIMED}"


def _with_policies_of(account: Account, view: str) -> str:
    """What goes between the name and the query of a view's copy. Only GET_DDL tells any role that there is a policy."""
    ddl = account.query(f"SELECT {ddl_of(view)} AS DDL")[0]["DDL"]
    head = list(takewhile(lambda token: token[0].upper() != "AS", tokens(ddl)))
    words = [token[0].upper() for token in head]
    if "POLICY" not in words:
        return _UNCLAIMED

    def to_closing_bracket(start: int) -> str:
        opening = words.index("(", start)
        depths = list(accumulate((word == "(") - (word == ")") for word in words[opening:]))
        return str(ddl[head[start].start() : head[opening + depths.index(0)].end()])

    rows = (to_closing_bracket(at) for at in range(len(words)) if words[at : at + 3] == ["ROW", "ACCESS", "POLICY"])
    return " ".join([to_closing_bracket(words.index("(")), _UNCLAIMED, *rows])


def _own_defaults(account: Account, original: Original, database: str) -> Iterator[str]:
    """A table's clone would go on drawing its columns' defaults from the original's sequences."""
    columns = (
        f"SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, COLUMN_DEFAULT FROM {qualified(original.database)}"
        ".INFORMATION_SCHEMA.COLUMNS WHERE COLUMN_DEFAULT ILIKE '%.NEXTVAL'"
    )
    for schema, table, column, default in (row.values() for row in account.query(columns)):
        try:
            given = parse_name(default.rpartition(".")[0].replace("..", ".PUBLIC."))
        except ValueError:
            raise DeployError(
                f"{original.name((schema, table))} was not cloned, since the default of {qualified(column)} would go "
                "on drawing from the original's sequence; Snowflake can change only a default that is just NEXTVAL"
            ) from None
        sequence = in_full(given, original.database, schema)
        if (schema, table) not in original.tables or sequence[0] != original.database:
            continue
        if sequence[1:] not in original.sequences:
            raise DeployError(
                f"{original.name((schema, table))} was not cloned, since it draws from {qualified(*sequence)}; "
                "grant USAGE on that sequence to the role that reads the original"
            )
        change = f"ALTER COLUMN {qualified(column)} SET DEFAULT {qualified(database, *sequence[1:])}.NEXTVAL"
        yield f"ALTER TABLE {qualified(database, schema, table)} {change}"


def with_rejected_values(tables: Objects, database: str) -> Iterator[Path]:
    yield parse_name(rollup.REJECTS)
    for layout in layouts_of(tables, database):
        yield from (parse_name(layout.name(table))[1:] for table in NOT_FOR_READERS)


def _has_history(table: Row) -> bool:
    return int(table["retention_time"] or 0) > 0


def _comment(row: Row) -> str:
    comment, mark = split_comment(row["comment"])
    return literal(marked(comment, replace(mark or Mark(""), stack=UNCLAIMED, id="", was="", since="")))


def _stack_of(row: Row) -> str | None:
    mark = split_comment(row["comment"])[1]
    return mark.stack if mark else None
