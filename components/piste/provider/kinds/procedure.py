"""Stored procedures."""

from piste.provider.kinds.base import Live
from piste.provider.kinds.routines import Properties, RoutineKind
from piste.provider.operation import Operation
from piste.specs.marks import Mark, marked
from piste.specs.procedure import ProcedureSpec
from piste.sql.quoting import block_literal, literal


class ProcedureKind(RoutineKind[ProcedureSpec]):
    spec = ProcedureSpec
    keyword = "PROCEDURE"
    listing = "PROCEDURES"

    def described(self, op: Operation, like: ProcedureSpec, properties: Properties) -> ProcedureSpec:
        return super().described(op, like, properties).replace(execute_as=properties.get("execute as", "").lower())

    def plan(self, live: Live[ProcedureSpec] | None, new: ProcedureSpec, mark: Mark) -> list[str]:
        comment = marked(new.comment, mark)
        if live and live.spec.replace(comment=new.comment) == new:
            return [] if (live.spec.comment, live.mark) == (new.comment, mark) else [self.set_comment(new, comment)]
        head = self.head(new)
        if live is None:
            lines = [f"CREATE {head}"]
        elif all(getattr(live.spec, field) == getattr(new, field) for field in ("language", "handler", "arguments")):
            lines = [f"CREATE OR ALTER {head}"]
        else:  # beyond what OR ALTER can change
            lines = [f"CREATE OR REPLACE {head}", "COPY GRANTS"]
        lines += [f"RETURNS {new.returns}", f"LANGUAGE {new.language.upper()}"]
        lines += self.python_clauses(live, new)
        lines += [f"COMMENT = {literal(comment)}", f"EXECUTE AS {new.execute_as.upper()}"]
        return ["\n".join([*lines, f"AS {block_literal(new.body)}"] if new.body else lines)]
