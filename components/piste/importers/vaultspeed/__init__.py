"""A flow of VaultSpeed's FMC, from its export."""

import inspect
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from pulumi import Input, ResourceOptions

from piste.declare.errors import DeclarationError
from piste.declare.pipelines.steps import Step
from piste.declare.secrets import refusing_secrets
from piste.importers.assembly import Adjust, assemble
from piste.importers.vaultspeed.reading import SEQUENCE, read
from piste.resources import storage
from piste.resources.pipelines.pipeline import Pipeline
from piste.resources.wiring import wiring
from piste.sql.quoting import parse_name, qualified

__all__ = ["pipeline", "read"]


@refusing_secrets
def pipeline(
    path: str | PathLike[str],
    *,
    name: str,
    database: Input[str] | None = None,
    warehouse: Input[str] | None = None,
    initial: Pipeline | Input[Mapping[str, Any]] | None = None,
    sequence: str = SEQUENCE,
    first_load_cycle_id: int = 1,
    steps: Sequence[Step] = (),
    adjust: Adjust | None = None,
    **options: Any,
) -> Pipeline:
    """Deploys the flow, and the sequence of its load cycle ids. `options` are those of `read` and of `Pipeline`.

    `initial` is the pipeline of the initial load, or its handle. No run goes ahead until that has succeeded.
    """
    given = {argument: options.pop(argument) for argument in inspect.signature(read).parameters if argument in options}
    found = read(path, name=name, sequence=sequence, **given)
    if initial is not None:
        if options.get("upstream_needs") == "any":
            raise DeclarationError(f'Pipeline {name!r}: with upstream_needs="any" it would not wait for initial=')
        options["upstream"] = [initial, *_listed(options.get("upstream", ()))]
    # These add to the flow's own, without which it could not run.
    options["run_values"] = {**found.options["run_values"], **(options.get("run_values") or {})}
    options["endings"] = [*found.options["endings"], *_listed(options.get("endings", ()))]
    if ids := _sequence(name, sequence, first_load_cycle_id, database, options):
        options["opts"] = ResourceOptions.merge(options.get("opts"), ResourceOptions(depends_on=[ids]))
    return assemble(found, name=name, database=database, warehouse=warehouse, steps=steps, adjust=adjust, **options)


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _sequence(
    name: str, sequence: str, start: int, database: Input[str] | None, options: Mapping[str, Any]
) -> storage.Sequence | None:
    role, opts = options.get("role"), options.get("opts") or ResourceOptions()
    if options.get("platform") is not None:
        wired = wiring(options["platform"], f"Pipeline {name!r}")
        database, role = wired.database if database is None else database, wired.deployer if role is None else role
    if database is None:
        return None  # the pipeline says what is missing
    *own_database, schema, stored = parse_name(sequence)
    return storage.Sequence(
        qualified(schema, stored),
        database=qualified(*own_database) if own_database else database,
        start=start,
        role=role,
        resource_name=f"{name}-load-cycle-ids",
        opts=ResourceOptions(parent=opts.parent, depends_on=opts.depends_on, provider=opts.provider),
    )
