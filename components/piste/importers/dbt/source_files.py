"""What the manifests of dbt before 1.9 leave out of a source, read from its YAML file."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from piste.importers.dbt.manifest import Manifest
from piste.importers.files import read_yaml


def add_named_databases(manifest: Manifest, project: Path | None) -> None:
    """Notes each source's `database:`, which keeps it in place when the target's database moves."""
    if not manifest.is_before_1_9:
        return
    read = cache(read_yaml)
    for node in manifest.nodes.values():
        if node.resource_type == "source" and (folder := manifest.folder_of(node.package_name, project)):
            with suppress(ValueError, LookupError, TypeError):  # as for a manifest without its project's files
                named = {entry["name"]: entry for entry in read(folder / node.file)["sources"]}
                node.unrendered_database = named[node.source_name]["database"]
