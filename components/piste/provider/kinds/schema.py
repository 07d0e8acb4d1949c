"""Schemas."""

from collections.abc import Iterable

from piste.provider.kinds.base import Live, ObjectKind
from piste.provider.kinds.schema_contents import contents_of
from piste.provider.operation import Operation
from piste.specs.marks import UNCLAIMED, Mark, marked, split_comment
from piste.specs.storage import SchemaSpec
from piste.sql.quoting import literal


class SchemaKind(ObjectKind[SchemaSpec]):
    spec = SchemaSpec
    keyword = "SCHEMA"

    def claims(self, spec: SchemaSpec) -> Iterable[str]:
        return ()  # components may share one, and it is dropped only when empty

    def note_schema(self, spec: SchemaSpec) -> None:
        """Only its comment can change."""

    def read(self, op: Operation, like: SchemaSpec) -> Live[SchemaSpec] | None:
        for row in op.account.find("SCHEMAS", like.path):
            comment, mark = split_comment(row["comment"])
            return Live(like.replace(comment=comment), mark)
        return None

    def plan(self, live: Live[SchemaSpec] | None, new: SchemaSpec, mark: Mark) -> list[str]:
        comment = marked(new.comment, mark)
        if live is None:
            return [f"CREATE SCHEMA {new.address} COMMENT = {literal(comment)}"]
        return [] if (live.spec.comment, live.mark) == (new.comment, mark) else [self.set_comment(new, comment)]

    def deploy(self, op: Operation, new: SchemaSpec, old: SchemaSpec | None) -> str:
        # An object that is being created in it at this moment would create it too.
        with op.account.lock("schema", new.path):
            status = super().deploy(op, new, old)
            op.account.missing_schemas.discard(new.path)
            return status

    def delete(self, op: Operation, old: SchemaSpec) -> None:
        """A clone's may hold what was cloned and never declared, so it is left to go with that."""
        if not op.is_clone:
            super().delete(op, old)
            return
        op.account.changed(old.path)
        if (live := self.read(op, old)) and live.mark == op.saved:
            op.account.run([self.set_comment(old, str(Mark(UNCLAIMED)))])

    def contents(self, op: Operation, live: Live[SchemaSpec]) -> str | None:
        return contents_of(op.account, live.spec.path)
