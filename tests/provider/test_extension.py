"""A new table property, kind of object or kind of step fails here until it is in every place that needs it."""

import importlib
import inspect
import pkgutil
from dataclasses import fields

import pytest

import piste
from piste.declare.properties import TableOptions
from piste.provider.lifecycle import KINDS
from piste.resources.base import SnowflakeObject
from piste.specs.base import Spec
from piste.sql.tables import TableProperties

MADE_ONLY_BY_COMPONENTS = {
    "Clone",
    "DerivedTables",
    "ExpectedObjects",
    "Function",
    "PolicyProbes",
    "SchemaReader",
    "TableGrants",
    "View",
}


def subclasses(base, package):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        for _, found in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(found, base) and found is not base:
                yield found


@pytest.mark.parametrize("name", [each.name for each in fields(TableOptions)])
def test_every_declaration_of_a_table_takes_each_property(name):
    assert name in [each.name for each in fields(TableProperties)]
    for declaration in (piste.Entity, piste.Load, piste.Transform, piste.Table):
        assert name in inspect.signature(declaration).parameters


def test_every_spec_has_a_kind_in_the_provider_and_a_resource():
    specs = {spec for spec in subclasses(Spec, "piste.specs") if hasattr(spec, "kind")}
    resources = {
        resource.__name__.removesuffix("Resource") for resource in subclasses(SnowflakeObject, "piste.resources")
    } - {
        "_Imported",
        "PartTable",
    }
    assert specs == {kind.spec for kind in KINDS}
    assert {spec.kind for spec in specs} == resources
    assert resources - set(piste.__all__) <= MADE_ONLY_BY_COMPONENTS
