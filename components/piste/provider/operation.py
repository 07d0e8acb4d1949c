"""One request from Pulumi, as a kind of object sees it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from piste.provider.account import Account, Path
from piste.provider.deploys.holds import Holds
from piste.provider.deploys.notes import Notes
from piste.provider.deploys.users import renamed_in_tasks
from piste.provider.errors import DeployError
from piste.specs.base import CLONE
from piste.specs.grants import Privilege
from piste.specs.marks import FORMAT, UNCLAIMED, Mark, marked, split_comment
from piste.specs.names import legal_name
from piste.sql.quoting import literal, parse_name, qualified
from piste.sql.tables import TableProperties


@dataclass(frozen=True)
class Program:
    """What the resources checked so far in this run declare. Pulumi checks them all before it deletes any."""

    zips: dict[str, bytes] = field(default_factory=dict)
    renames: dict[str, str] = field(default_factory=dict)
    tables: dict[str, TableProperties] = field(default_factory=dict)  # declared and derived ones, by address
    created: set[str] = field(default_factory=set)  # those of them that this deploy has made
    steps: set[str] = field(default_factory=set)  # of all pipelines, checked yet or not, as `step_in` spells them
    spared: set[tuple[str, ...]] = field(default_factory=set)  # also those of resources that are yet to be checked
    expected: set[str] = field(default_factory=set)  # what a dataset with create_entities=False looks for
    signatures: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # of policies, by name and kind
    rewritten: dict[str, str] = field(default_factory=dict)  # for a table, a column whose widening writes every row
    warehouses: list[str] = field(default_factory=list)  # as SQL, for a session that has none
    privileges: set[Privilege] = field(default_factory=set)  # of `Grants`
    table_privileges: set[Privilege] = field(default_factory=set)  # of `grants=`
    clones: dict[str, bool] = field(default_factory=dict)  # by database: whether all of it is a platform's clone
    listed: set[str] = field(default_factory=set)  # in a deploy: lines with the names of all that holds data

    def declares(self, path: Path) -> bool:
        """Whether it has a table, stage or stream of that name, be it checked yet or not."""
        names = {name for text in self.listed.copy() for name in text.splitlines()}
        return any(parse_name(legal_name(name))[-2:] == path[1:] for name in names)


@dataclass(frozen=True)
class Operation:
    account: Account
    mark: Mark  # what this resource writes on its object
    saved: Mark | None  # what it wrote, or found at import; None for a new resource or an unmarked import
    status: str  # as the last deploy or refresh left it
    warn: Callable[[str], None]
    program: Program
    notes: Notes
    holds: Holds
    resource: str = ""  # its URN
    change: Mark | None = None  # what a note says of a change to it; None for a new resource
    memo: dict[str, str] = field(default_factory=dict)  # what the kind keeps in state for its next request

    @property
    def is_clone(self) -> bool:
        """Whether the object is part of a clone, so that it goes whatever it holds."""
        return CLONE in self.memo

    def is_ours(self, mark: Mark | None) -> bool:
        """The saved mark names another stack after an import or `pulumi stack rename`."""
        if mark is None or mark.stack not in (self.mark.stack, self.saved and self.saved.stack, UNCLAIMED):
            return False
        if mark.format > FORMAT:
            raise DeployError("a later release deployed this object, so it was left as it is; upgrade Piste")
        return True

    def is_superseded(self, mark: Mark) -> bool:
        return mark.id != self.mark.id

    def note_successor(self, mark: Mark) -> None:
        if self.is_superseded(mark):
            self.warn(f"another deployment of {mark.stack}, with a state of its own, has changed this object")

    def apart_from_runs(self, *paths: Path) -> AbstractContextManager[None]:
        """For a change that a run which uses these objects must see all of or none of."""
        return self.holds.apart_from_runs(self.account, self.mark.stack, self.resource, paths, self.warn)

    def after_old_runs(self, path: Path) -> None:
        self.holds.after_old_runs(path, self.warn)

    def renamed_away(self, what: str, path: Path) -> str | None:
        """Where an object is that this stack renamed from `path`, if the program has gone back on that."""
        for row in self.account.everywhere(what, path[:2]):
            found, (comment, mark) = (path[0], row["schema_name"], row["name"]), split_comment(row["comment"])
            # Only someone's comment can have taken a mark's place.
            if found == path or not (mark.was if mark else comment) or self.program.declares(found):
                continue
            if not mark and any(now == found and self.is_ours(by) for now, by in renamed_in_tasks(self.account, path)):
                mark = Mark(self.mark.stack, was=f"{qualified(*path)},{qualified(*found)}")
                self.account.changed(found)
                marking = f"SET COMMENT = {literal(marked(comment, mark))}"
                self.account.run([f"ALTER {what.removesuffix('S')} {qualified(*found)} {marking}"])
            if mark and f",{qualified(*path)}," in f",{mark.was}," and self.is_ours(mark):
                self.warn(f"{qualified(*found)} gets back its former name, {qualified(*path)}")
                return qualified(*found)
        return None

    def ensure_schema(self, schema: Path) -> None:
        """Creates a schema that a listing found missing. With no id in its mark, no resource will drop it."""
        with self.account.lock("schema", schema):
            if schema in self.account.missing_schemas:
                self.account.changed(schema)
                comment = literal(str(Mark(self.mark.stack)))
                before = self.account.changes_by_this_thread
                self.account.run([f"CREATE SCHEMA IF NOT EXISTS {qualified(*schema)} COMMENT = {comment}"])
                self.account.count_as_undone(before)  # an empty schema leaves nothing to finish
                self.account.missing_schemas.discard(schema)


def clash(
    subject: str, mark: Mark | None, identity: str, *, adoptable: bool = False, data: bool = False
) -> DeployError:
    owner = f"the stack {mark.stack} manages it" if mark else "Piste does not manage it"
    simply = "pass adopt=True, or " if adoptable and not mark else ""
    return DeployError(
        f"{subject} already exists and {owner}, so it was left as it is. Declare another name, or adopt it: "
        f"{simply}give the resource opts=pulumi.ResourceOptions(import_={identity!r})"
        + ("" if data else ". If a Pipeline makes it, give that another name, schema= or database=")
    )
