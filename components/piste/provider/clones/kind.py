"""The life of a clone: it is made once, whole or not at all, and what is left of it goes last."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from piste.contract.clones import SCHEMA, CloneRecord, read_record
from piste.declare.errors import DeclarationError
from piste.provider.account import Account
from piste.provider.clones.carry_over import CarryOver
from piste.provider.clones.copies import make_copies, remove_copies
from piste.provider.clones.original import Original, listed, read_original
from piste.provider.errors import DeployError, StatementFailed
from piste.provider.kinds.base import Kind, Live
from piste.provider.operation import Operation
from piste.specs.clones import CloneSpec
from piste.specs.names import UNKNOWN
from piste.sql.quoting import parse_name, qualified


class CloneKind(Kind[CloneSpec]):
    spec = CloneSpec

    def claims(self, spec: CloneSpec) -> Iterable[str]:
        return ()  # the pipelines of a stack share one

    def replacing(self, old: CloneSpec, new: CloneSpec) -> list[str]:
        return ["database"] if old.database != new.database else []

    def respelled(self, old: CloneSpec, new: CloneSpec) -> CloneSpec:
        return new.replace(database=old.database)

    def note_schema(self, spec: CloneSpec) -> None:
        """Nothing of it changes."""

    def is_unfinished(self, op: Operation, old: CloneSpec) -> bool:
        return False

    def deploy(self, op: Operation, new: CloneSpec, old: CloneSpec | None) -> str:
        if old or not new.original:
            return ""
        with op.account.lock("clone"):  # clones may share a database, or the role that they borrow
            record = read_record(op.account.query, new.path[0])
            if record and (record.stack, record.original) != (op.mark.stack, new.original):
                raise DeployError(
                    f"{new.database} already holds a clone of {record.original}, by the stack {record.stack}; "
                    "give this one a database of its own"
                )
            if not (record and record.at):
                _clone(op, new, new.original, again=record is not None)
        return ""

    def refresh(self, op: Operation, old: CloneSpec) -> Live[CloneSpec]:
        return Live(old, op.saved)

    def adopt(self, op: Operation, identity: str) -> None:
        raise DeployError("a clone is not imported; declare it with clone_of=")

    def delete(self, op: Operation, old: CloneSpec) -> None:
        if old.database not in op.program.clones:  # else another pipeline still lives on it
            with op.account.lock("clone"):
                _remove(op, old)


def refuse_switch(subject: str, was_clone: object, is_clone: object) -> None:
    """A clone would start its triggers on the original's files, and a live stack would lose its protection."""
    if UNKNOWN in (was_clone, is_clone) or was_clone == is_clone:
        return
    if is_clone:
        problem = "is deployed, and clone_of= is only for a new stack; take it out, or deploy to another stack"
    else:
        problem = (
            "is part of a clone, which cannot become anything else; put clone_of= back, or destroy the stack first"
        )
    raise DeclarationError(f"{subject} {problem}")


def _clone(op: Operation, spec: CloneSpec, source: str, *, again: bool) -> None:
    """`again` if an attempt was cut short. Nothing has used what that made, so it is all made anew."""
    account, database = op.account, spec.path[0]
    record = CloneRecord(stack=op.mark.stack, original=source, of_platform=bool(spec.cloner))
    schema = qualified(database, SCHEMA)
    with _reading(account, spec):
        original = _read(account, spec, *parse_name(source))
        if not again:
            _refuse_clashes(account, original, database)
            account.run([f"CREATE SCHEMA {schema} COMMENT = {record.comment}"])
        try:
            make_copies(account, original, database, spec.reader)
            CarryOver(account, original, database).run()
        except (DeployError, StatementFailed):
            with suppress(StatementFailed):  # Pulumi will have no resource to destroy
                _remove(op, spec)
            raise
    if spec.file_reader:
        account.login.run([f"GRANT ROLE {spec.file_reader} TO ROLE {account.role}"])
    record = replace(record, at=original.at.isoformat(), unread=sorted(qualified(*path) for path in original.unread))
    account.run([f"ALTER SCHEMA {schema} SET COMMENT = {record.comment}"])
    account.forget_listings()


@contextmanager
def _reading(account: Account, spec: CloneSpec) -> Iterator[None]:
    """Lends the original's cloner, so that no run of the clone can read its tables or move its streams."""
    if not spec.cloner:
        yield
        return
    try:
        account.login.run([f"GRANT ROLE {spec.cloner} TO ROLE {account.role}"])
    except StatementFailed as error:
        raise DeployError(
            f"{spec.original} was not cloned, since the role {spec.cloner} could not be lent to {account.role}; "
            "deploy as an administrator of the original's account, who may grant that role"
        ) from error
    try:
        yield
    finally:
        account.login.run([f"REVOKE ROLE {spec.cloner} FROM ROLE {account.role}"])


def _read(account: Account, spec: CloneSpec, database: str) -> Original:
    refusal = DeployError(
        f"{spec.original} was not cloned, since it is gone or the role {account.role} cannot read it. Its owner can "
        "grant that role SELECT on its tables and streams, or the CLONER role of a Platform with allow_clones=True"
    )
    try:
        original = read_original(account, database)
    except StatementFailed as error:
        if error.query_id is None:
            raise
        raise refusal from error
    if spec.audit and parse_name(spec.audit) not in original.tables:
        raise refusal
    return original


def _refuse_clashes(account: Account, original: Original, database: str) -> None:
    wanted = {*original.tables, *original.views, *original.streams, *original.sequences}
    for what in ("TABLES", "VIEWS", "STREAMS", "SEQUENCES"):
        if taken := wanted & listed(account, what, database).keys():
            raise DeployError(
                f"{qualified(database, *min(taken))} already exists, so nothing was cloned; "
                "clone_of= starts a new stack, in a database that has none of the original's tables"
            )


def _remove(op: Operation, spec: CloneSpec) -> None:
    if op.account.show("SCHEMAS", spec.path[:1]):
        remove_copies(op.account, spec.path[0], op.mark.stack)
        op.account.run([f"DROP SCHEMA IF EXISTS {qualified(spec.path[0], SCHEMA)}"])
