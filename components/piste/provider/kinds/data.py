"""What tables, stages and streams share: each holds something, so it can be renamed or adopted in place."""

from contextlib import nullcontext
from dataclasses import replace
from typing import TypeVar

from piste.provider.deploys.users import writer_of
from piste.provider.diff import differences
from piste.provider.errors import DeployError
from piste.provider.kinds.base import Live, ObjectKind
from piste.provider.operation import Operation, clash
from piste.specs.losses import Harm, Loss
from piste.specs.marks import Mark, marked
from piste.specs.storage import DataSpec

D = TypeVar("D", bound=DataSpec)


class DataKind(ObjectKind[D]):
    holds: str

    def claims(self, spec: D) -> list[str]:
        return [spec.address, *spec.renames]

    def replacing(self, old: D, new: D) -> list[str]:
        return (
            []
            if new.located and (old.address in new.renames or new.address in old.renames)
            else super().replacing(old, new)
        )

    def for_preview(self, old: D, new: D, status: str) -> D:
        """The saved spec, such that adding or removing `renamed_from` or `adopt` is no change in itself."""
        comment = "" if _leaves_comment(new) else old.comment
        return self.respelled(old, new).replace(renamed_from=new.renamed_from, adopt=new.adopt, comment=comment)

    def replacement_losses(self, old: D, new: D) -> list[Loss]:
        loss = Loss.of(Harm.NEW_NAME, True, noun=self.keyword.lower(), name=old.name, contents=self.holds)
        return [loss] if old.allow_data_loss else []

    def deploy(self, op: Operation, new: D, old: D | None) -> str:
        if former := new.former or self._undone_rename(op, new, old):
            self._rename(op, former, new, old)
        if old and old.path != new.path:
            # State vouches for an unmarked object only under the name that it remembers.
            old = old.replace(database=new.database, name=new.name)
            self._claim(op, self.read(op, old), new, None)
        return super().deploy(op, new, old)

    def apply(self, op: Operation, live: Live[D] | None, new: D, old: D | None) -> None:
        # What is made anew loses its streams too, until the deploy has mended them.
        upsets_runs = live and (self.losses(live.spec, new) or self.loses_grants(live, new))
        with op.apart_from_runs(new.path) if upsets_runs else nullcontext():
            super().apply(op, live, self.with_comment(live, new), old)

    def with_comment(self, live: Live[D] | None, new: D) -> D:
        return new.replace(comment=live.spec.comment) if live and _leaves_comment(new) else new

    def rename(self, op: Operation, former: D, new: D, *, again: bool) -> None:
        op.account.run([f"ALTER {self.keyword} {former.address} RENAME TO {new.address}"])

    def since(self, op: Operation, former: D) -> str:
        """How far back the object goes, if a rename makes it anew."""
        return ""

    def is_half_renamed(self, former: Live[D], found: Live[D]) -> bool:
        """Whether both names are taken only because a rename was cut short."""
        return False

    def _claim(self, op: Operation, live: Live[D] | None, new: D, old: D | None) -> None:
        if live is None or (old and not live.mark):
            return
        if op.is_ours(owner := live.mark or writer_of(op.account, new.path)):
            return
        subject = f"{self.keyword.lower()} {new.address}"
        if owner or not new.adopt:
            raise clash(subject, owner, new.address, adoptable=True, data=True)
        found = self.for_preview(live.spec, new, "").replace(comment=new.comment, allow_data_loss=new.allow_data_loss)
        was, now = (spec.model_dump(exclude_none=True) for spec in (found, new))
        if paths := [path for path, _ in differences(was, now)]:
            raise DeployError(
                f"{subject} was not adopted, since it differs from its declaration in {', '.join(paths)}. "
                "Declare it as it is, deploy, and then change it"
            )

    def _undone_rename(self, op: Operation, new: D, old: D | None) -> D | None:
        """The object under the name that a commit gave it which has since been reverted."""
        if old and new.address in old.renames:
            return old
        found = None if self.read(op, new) else op.renamed_away(f"{self.keyword}S", new.path)
        return new.replace(renamed_from=found).former

    def _rename(self, op: Operation, former: D, new: D, old: D | None) -> None:
        in_state = old is not None and old.path == former.path
        source = self.read(op, former)
        if source is None:
            return
        found = self.read(op, new)
        if found and not (op.is_ours(source.mark) and self.is_half_renamed(source, found)):
            if in_state:
                raise taken(self.keyword, former.address, new.address)
            return
        if not op.is_ours(source.mark):
            if not (in_state or new.adopt):
                op.warn(f"{former.address} was not renamed to {new.address}, since this stack does not manage it")
                return
            self._claim(op, source, former, old if in_state else None)
        if not (old or new.former) and source.mark and source.mark.id:
            # A revert is a create and a later delete. If it is undone in between, the other resource must know.
            op.notes.leave(op.account, former.path[:2], Mark(op.mark.stack, source.mark.id))
        op.ensure_schema(new.path[:-1])
        op.account.changed(former.path)
        op.account.changed(new.path)
        # The mark goes first, so that a deploy cut short after the rename knows the object again.
        mark = replace(source.mark or op.mark, was=f"{former.address},{new.address}", since=self.since(op, former))
        marking = self.set_comment(former, marked(source.spec.comment, mark))
        with op.apart_from_runs(former.path):
            op.account.run([marking])
            self.rename(op, former, new, again=found is not None)


def taken(keyword: str, former: str, new: str) -> DeployError:
    return DeployError(
        f"{keyword.lower()} {former} cannot be renamed to {new}, which exists; both were left as they are. "
        f"Choose another name, or move {new} out of the way"
    )


def _leaves_comment(spec: DataSpec) -> bool:
    return spec.adopt and not spec.comment
