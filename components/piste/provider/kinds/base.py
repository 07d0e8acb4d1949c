"""The life of an object: what the server asks of a kind, and the answers shared by all kinds but graphs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Generic, TypeVar, cast

from piste.contract.kept_grants import Securable, with_note, without_note
from piste.provider.account import Path
from piste.provider.errors import DeployError
from piste.provider.operation import Operation, clash
from piste.specs.base import CLONE, Spec
from piste.specs.losses import Loss, refusal
from piste.specs.marks import UNCLAIMED, Mark, marked
from piste.sql.quoting import literal, parse_name, qualified

S = TypeVar("S", bound=Spec)

INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Live(Generic[S]):
    """An object as the account has it."""

    spec: S
    mark: Mark | None
    status: str = ""
    inexpressible: tuple[str, ...] = ()  # what it has that no declaration can say
    repository: str | None = None  # where a Python procedure's packages come from, as SQL


class Kind(ABC, Generic[S]):
    spec: type[S]

    def claims(self, spec: S) -> Iterable[str]:
        """The objects that no other resource of the stack may declare."""
        return [spec.identity]

    def replacing(self, old: S, new: S) -> list[str]:
        """The fields whose change makes it another object."""
        return [field for field in ("database", "name") if getattr(old, field) != getattr(new, field)]

    def respelled(self, old: S, new: S) -> S:
        """`old` with the spelling of `new` wherever both mean the same."""
        return old

    def for_preview(self, old: S, new: S, status: str) -> S:
        """The saved spec as a preview compares it with `new`."""
        saved = self.respelled(old, new)
        return saved.replace(adopt=new.adopt) if hasattr(new, "adopt") else saved

    def refuse_impossible(self, old: S, new: S) -> None:
        """Raises ValueError for a change that Snowflake cannot make in place."""
        return

    def losses(self, old: S, new: S) -> list[Loss]:
        """What the change would destroy, with consent or without."""
        return []

    def replacement_losses(self, old: S, new: S) -> list[Loss]:
        """What goes with the old object, when the change makes it another."""
        return []

    def summary(self, old: S, new: S) -> list[str]:
        """For a resource of many objects, which of them change. Without --diff, Pulumi names only the argument."""
        return []

    def following(self, old: S, new: S, renames: Mapping[str, str]) -> S:
        """`old` with the new names of the objects that it refers to."""
        return old

    def remembering(self, new: S, renames: Mapping[str, str]) -> S:
        """`new` with the former names of the objects that it refers to, which a revert will give them again."""
        return new

    def note_schema(self, spec: S) -> Path | None:
        """Where the note of a change to it goes."""
        return spec.path[:2]

    def is_unfinished(self, op: Operation, old: S) -> bool:
        """Whether the account has a note that it may differ from state. Asked only if the program does not."""
        return op.change in op.notes.in_database(op.account, old.path[0]).values()

    def repair_losses(self, new: S, status: str) -> list[Loss]:
        return []

    def refuse_losses(self, old: S, new: S) -> None:
        if refused := [loss for loss in self.losses(old, new) if not loss.accepted]:
            raise DeployError(refusal(refused))

    def needs_repair(self, new: S, status: str) -> bool:
        return status == INTERRUPTED

    def located(self, identity: str) -> S:
        """A spec that holds only the name from an id given to `pulumi import`."""
        form = f"database.{self.spec.name_form}"
        try:
            database, *name = parse_name(identity)
        except ValueError as error:
            raise DeployError(f"{error}; the id to import is {form}") from None
        if len(name) != form.count("."):
            raise DeployError(f"{identity!r} is not the id of a {self.spec.kind}; write it as {form}")
        return cast(S, self.spec.model_construct(database=qualified(database), name=qualified(*name)))

    @abstractmethod
    def deploy(self, op: Operation, new: S, old: S | None) -> str:
        """Brings the live object to `new`, from whatever state it is in, and returns its status."""

    @abstractmethod
    def refresh(self, op: Operation, old: S) -> Live[S] | None: ...

    @abstractmethod
    def adopt(self, op: Operation, identity: str) -> Live[S] | None: ...

    @abstractmethod
    def delete(self, op: Operation, old: S) -> None: ...


class ObjectKind(Kind[S]):
    """A kind whose resource is one object in Snowflake."""

    keyword: str

    @abstractmethod
    def read(self, op: Operation, like: S) -> Live[S] | None:
        """The live object, spelled as `like` is wherever Snowflake has only respelled it."""

    @abstractmethod
    def plan(self, live: Live[S] | None, new: S, mark: Mark) -> list[str]:
        """The statements that turn the live object, or none, into `new`."""

    def keyword_of(self, spec: S) -> str:
        return self.keyword

    def contents(self, op: Operation, live: Live[S]) -> str | None:
        """What dropping the object would destroy, if anything."""
        return None

    def blank(self, identity: str) -> S:
        """What `read` is given in place of a declaration, at import."""
        return self.located(identity)

    def apply(self, op: Operation, live: Live[S] | None, new: S, old: S | None) -> None:
        if live:
            self.refuse_losses(live.spec, new)
        with self.keeping_grants(op, live, new) as noted:
            for statement in self.plan(live, noted, op.mark):
                op.account.run([statement])

    def loses_grants(self, live: Live[S], new: S) -> bool:
        """Whether the plan makes the object anew, and Snowflake does not promise to copy its grants."""
        return False

    def securable(self, op: Operation, spec: S) -> Securable:
        account = op.account
        return Securable(self.keyword_of(spec), spec.identity, account.query, lambda sql: account.run([sql]), op.warn)

    @contextmanager
    def keeping_grants(self, op: Operation, live: Live[S] | None, new: S) -> Iterator[S]:
        """Gives `new` with a note of the grants that it would lose, and makes those once it has been deployed."""
        if not (live and self.loses_grants(live, new)):
            yield new
            return
        securable = self.securable(op, new)
        comment = with_note(_comment(new), securable.grants())
        yield new.replace(comment=comment)
        securable.grant_noted(marked(comment, op.mark))

    def deploy(self, op: Operation, new: S, old: S | None) -> str:
        live = self.read(op, old or new)
        self._claim(op, live, new, old)
        if live and live.mark and live.mark.stack == UNCLAIMED:
            op.memo[CLONE] = "yes"
        if live and (plain := without_note(_comment(live.spec))[0]) != _comment(live.spec):
            self.securable(op, live.spec).grant_noted(marked(_comment(live.spec), live.mark))
            live = replace(live, spec=live.spec.replace(comment=plain))
        if live is None:
            op.ensure_schema(new.path[:-1])
        elif old and live.mark:
            op.note_successor(live.mark)
        if live and live.mark and live.mark.was:
            op = replace(op, mark=replace(op.mark, was=live.mark.was, since=live.mark.since))
        if live and old and not (_comment(new) or _comment(old)):
            new = new.replace(comment=_comment(live.spec))
        op.account.changed(new.path)
        self.apply(op, live and replace(live, spec=self.respelled(live.spec, new)), new, old)
        return ""

    def refresh(self, op: Operation, old: S) -> Live[S] | None:
        live = self.read(op, old)
        if live and live.mark and not op.is_ours(live.mark):
            op.warn(f"{old.identity} now belongs to the stack {live.mark.stack}, so this stack lets go of it")
            return None
        # A comment that was never declared is someone else's to write.
        return replace(live, spec=live.spec.replace(comment="")) if live and not _comment(old) else live

    def adopt(self, op: Operation, identity: str) -> Live[S] | None:
        live = self.read(op, self.blank(identity))
        if live and live.inexpressible:
            op.warn(f"{self._has(live)}, so a deploy can change only its comment")
        return live

    def refuse_inexpressible(self, live: Live[S] | None) -> None:
        """Refuses to make an object anew if that would lose something that cannot be declared."""
        if live and live.inexpressible:
            raise DeployError(
                f"{self._has(live)} and this change would lose, so it was left as it is. Make the change in SQL and "
                f"run pulumi refresh, or drop the {self.keyword_of(live.spec).lower()} to let Piste make it anew"
            )

    def delete(self, op: Operation, old: S) -> None:
        op.account.changed(old.path)
        live = self.read(op, old)
        keyword = self.keyword_of(live.spec if live else old)
        subject = f"{keyword.lower()} {old.identity}"
        if live is None:
            self.tidy(op, old)
        elif live.mark and not op.is_ours(live.mark):
            op.warn(f"kept {subject}: it now belongs to the stack {live.mark.stack}")
        elif live.mark and op.is_superseded(live.mark):
            return
        elif old.address in op.program.expected:
            op.warn(f"kept {subject}: a dataset with create_entities=False needs it")
        elif reason := self._reason_to_keep(op, live, old):
            op.warn(
                f"kept {subject}, {reason}. Declare it again to manage it, "
                f"or remove it with DROP {keyword} {old.identity}"
            )
            # It can be declared again, and no longer goes back to a former name.
            if live.mark.was if live.mark else op.saved:
                op.account.run([self.set_comment(live.spec, marked(_comment(live.spec), op.mark))])
        else:
            op.account.run([f"DROP {keyword} IF EXISTS {old.identity}"])
            self.tidy(op, old)

    def _reason_to_keep(self, op: Operation, live: Live[S], old: S) -> str | None:
        if op.saved and not live.mark:
            return "since its comment no longer says that this stack manages it"
        if len(old.path) == 3:
            op.after_old_runs(old.path)
        if op.is_clone or getattr(old, "allow_data_loss", False) or not (contents := self.contents(op, live)):
            return None
        return f"which holds {contents}"

    def tidy(self, op: Operation, old: S) -> None:
        """Removes what only the dropped object needed."""

    def set_comment(self, spec: S, comment: str) -> str:
        return f"ALTER {self.keyword_of(spec)} {spec.identity} SET COMMENT = {literal(comment)}"

    def _claim(self, op: Operation, live: Live[S] | None, new: S, old: S | None) -> None:
        """Refuses an object that is not this stack's to change."""
        if live and not op.is_ours(live.mark) and (live.mark or not (old or getattr(new, "adopt", False))):
            subject = f"{self.keyword_of(live.spec).lower()} {new.identity}"
            raise clash(subject, live.mark, new.identity, adoptable=hasattr(new, "adopt"))

    def _has(self, live: Live[S]) -> str:
        subject = f"{self.keyword_of(live.spec).lower()} {live.spec.identity}"
        return f"{subject} has {' and '.join(live.inexpressible)}, which Piste cannot declare"


def _comment(spec: Spec) -> str:
    return str(getattr(spec, "comment", ""))
