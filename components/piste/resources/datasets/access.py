"""A dataset's database and storage integration, and what its roles may do."""

from collections.abc import Iterable, Mapping, Sequence

from pulumi import Input, Output, Resource

from piste.declare.datasets.dataset import Place
from piste.declare.datasets.derived import StoredProcedure
from piste.declare.platform import S3Access
from piste.resources.account_objects import AccountObjects, Integration, existing
from piste.resources.base import SnowflakeObject
from piste.resources.datasets.objects import Planned
from piste.resources.datasets.site import Site
from piste.resources.grants import Grants
from piste.resources.procedure import Procedure
from piste.resources.table_grants import TableGrants, granted, has_grants
from piste.sql.quoting import qualified

Given = list[tuple[SnowflakeObject, list[str]]]
Role = Input[str] | None

_WRITING = ["INSERT", "UPDATE", "DELETE"]


def make_database(
    made: AccountObjects, name: str, deployer: Role, runner: Role, reader: Role, cloner: Role, **keeping: bool
) -> Output[str]:
    """The reader also reads what pipelines put there later. So does the runner, which may not hold the reader."""
    database = made.database(name, **keeping)
    if deployer is not None:
        made.grant_deploying(existing(deployer), database)
    if runner is not None:
        made.grant("runner-database", existing(runner), ["USAGE"], "DATABASE", database)
        made.grant_in("runner-schemas", existing(runner), ["USAGE"], "SCHEMAS", database)
        made.grant_in("runner-tables", existing(runner), ["SELECT"], "TABLES", database)
        made.grant_in("runner-tasks", existing(runner), ["MONITOR", "OPERATE"], "TASKS", database)
    if reader is not None:
        made.grant_reading("reader", existing(reader), database)
    if cloner is not None:
        made.grant_cloning(existing(cloner), database)
    return database.sql


def make_integration(made: AccountObjects, name: str, access: S3Access, deployer: Role) -> Integration:
    integration = made.storage_integration(name, access)
    if deployer is not None:
        made.grant("deployer-storage", existing(deployer), ["USAGE"], "INTEGRATION", integration)
    return integration


def add_grants(
    site: Site,
    objects: Mapping[Place, SnowflakeObject],
    api: Sequence[Resource],
    reader: Role,
    *,
    reader_has_database: bool,
) -> list[Grants]:
    """Grants the dataset's roles their privileges. Nobody but the owner writes to history."""
    functions = [each for each in objects.values() if each.keyword == "FUNCTION"]
    relations = [each for each in objects.values() if each.keyword not in ("FUNCTION", "PROCEDURE", "STAGE")]
    transacting = [each for each in api if isinstance(each, Procedure)]
    calling = _each(functions, ["USAGE"])
    reading = [*_each(site.schemas.values(), ["USAGE"]), *_each(relations, ["SELECT"]), *calling]
    given = {
        "reader": (reader, calling if reader_has_database else reading),
        "runner": (site.runner, [*reading, *_each(transacting, ["USAGE"]), *_running(site, objects)]),
    }
    return [
        Grants(label, database=site.database, to=role, on=privileges, **site.child(f"{label}-grants"))
        for label, (role, privileges) in given.items()
        if role is not None and privileges
    ]


def add_table_grants(
    site: Site, planned: Sequence[Planned], objects: Mapping[Place, SnowflakeObject]
) -> list[Resource]:
    """The members' own `grants=`. An entity's are not for its history, which also has the rows that were deleted."""
    members = (each for each in planned if has_grants(site.declared.members.get(each.place)))
    given = {each.place: granted(objects[each.place].keyword, each.fields["properties"]) for each in members}
    tables = {qualified(*place): entry for place, entry in given.items()}
    child = site.child("table-grants", [objects[place] for place in given])
    return [TableGrants(f"dataset {site.declared.name}", tables, database=site.database, **child)] if given else []


def _running(site: Site, objects: Mapping[Place, SnowflakeObject]) -> Given:
    """What a runner may use. Only a writable dataset gives it owner's-rights procedures and stages, which write."""
    dataset = site.declared
    procedures = (
        objects[place]
        for place, member in dataset.members.items()
        if isinstance(member, StoredProcedure) and (dataset.writable or member.execute_as.lower() != "owner")
    )
    given = _each(procedures, ["USAGE"])
    if dataset.writable:
        given += _each((objects[place] for place in dataset.entities), _WRITING)
        given += _each(filter(None, [site.file_format]), ["USAGE"])
        given += _each(site.stages.values(), site.unless_clone(["USAGE"], ["READ", "WRITE"]))
    return given


def _each(targets: Iterable[SnowflakeObject], privileges: list[str]) -> Given:
    return [(target, privileges) for target in targets]
