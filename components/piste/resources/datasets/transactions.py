"""The procedure behind a dataset's transactions, and the tables that it keeps."""

import json
from collections import ChainMap
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from pulumi import Output, Resource

from piste.compile.policies.dataset import protected_entities, protection_of_writers
from piste.contract.datasets.layout import DatasetLayout
from piste.contract.datasets.transactions import LOG, LOG_COLUMNS, PROCEDURE
from piste.contract.datasets.writes import WRITE_LOCK, WRITE_LOCK_COLUMNS
from piste.contract.descriptions import Protection
from piste.contract.policy_probes import LISTING
from piste.resources.datasets.site import Site
from piste.resources.policies import FIELDS, PolicyProbes, of_kind
from piste.resources.procedure import Procedure
from piste.resources.properties import as_far_as_known
from piste.resources.runtime_code import runtime_code
from piste.resources.storage import Stage, Table
from piste.sql.policies import kinds_of

CODE_STAGE = "TRANSACTION_CODE"

_ENTRY = """\
from piste_runtime.runtime.datasets.transactions import transact

HANDLE = {handle!r}
PROTECTION = {protection!r}


def main(session, request):
    return transact(session, HANDLE, request, PROTECTION)
"""


def add_transactions(site: Site) -> list[Resource]:
    own = [
        Table(**site.own(LOG), columns=LOG_COLUMNS),
        Table(**site.own(WRITE_LOCK), columns=WRITE_LOCK_COLUMNS),
    ]
    site.tables += _probes(site)
    procedure = Procedure(
        # It comes after the tables, so that it never writes a column before that exists.
        **site.own(PROCEDURE, after=[*own, *site.tables]),
        arguments={"request": "string"},
        code=procedure_code(site.layout, protection_of_writers(site.declared)),
        handler="piste_dataset.main",
        stage=Stage(**site.own(CODE_STAGE)),
        execute_as="owner",
        warehouse=site.warehouse,
    )
    return [*own, procedure]


def _probes(site: Site) -> list[Resource]:
    entities = protected_entities(site.declared).values()
    if not entities:
        return []
    each = Output.all(*(as_far_as_known(entity, lambda known: kinds_of(known.properties)) for entity in entities))
    kinds = each.apply(lambda known: dict(ChainMap(*known)))
    fields: dict[str, Any] = {name: kinds.apply(partial(of_kind, kind)) for name, kind in FIELDS.items()}
    return [PolicyProbes(**site.own(LISTING, after=site.tables), **fields)]


def procedure_code(layout: DatasetLayout, protection: Protection | None = None) -> dict[str, Path | str | bytes]:
    """The layout is part of the code, so no caller can choose a table or a query."""
    handle = json.dumps(replace(layout, warehouse=None).handle(), sort_keys=True)
    return runtime_code() | {
        "piste_dataset.py": _ENTRY.format(handle=handle, protection=json.dumps(asdict(protection or Protection())))
    }
