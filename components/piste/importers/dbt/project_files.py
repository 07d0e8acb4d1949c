"""The files of a project or a package, as dbt finds and reads them."""

import posixpath
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import yaml
from pathspec import GitIgnoreSpec

SETTINGS = "dbt_project.yml"
YAML = (".yml", ".yaml")

# By the kind of file: its usual folder, its endings, and the former name of its setting.
_KINDS = {
    "model": ("models", (".sql", ".py"), "source"),
    "seed": ("seeds", (".csv",), "data"),
    "snapshot": ("snapshots", (".sql",), ""),
    "macro": ("macros", (".sql",), ""),
    "test": ("tests", (".sql",), ""),
    "analysis": ("analyses", (), ""),
    "docs": ("", (), ""),
}


class ProjectFiles:
    """Files are named by their paths in `folder`, as `plain_path` writes them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.document(SETTINGS)

    def document(self, file: str) -> dict[str, Any]:
        """Empty if it is no YAML mapping, which is for dbt to report. dbt allows aliases and repeated keys."""
        return _mapping_in(self.content(file) or b"")

    def content(self, file: str) -> bytes | None:
        try:
            return (self.folder / file).read_bytes()
        except OSError:
            return None

    def text(self, file: str) -> str | None:
        """Stripped, with its BOM and its line ends. None if it is missing, or in .dbtignore."""
        content = None if self._ignored.match_file(file) else self.content(file)
        return None if content is None else content.decode(errors="replace").strip()

    def listed(self, *, with_test_properties: bool) -> Iterator[tuple[str, str]]:
        """Each file that may decide what is built, and its kind, in the words of dbt's parser."""
        for kind, (usual, endings, former) in _KINDS.items():
            folders = self.settings.get(f"{kind}-paths", self.settings.get(f"{former}-paths", usual.split()))
            has_properties = kind != "test" or with_test_properties
            for folder in folders if isinstance(folders, list) else ():
                top = self.folder / str(folder)
                for path in sorted(top.rglob("[!.#~]*")):
                    below, ending = path.relative_to(top), path.suffix.lower()
                    file, inner = plain_path(f"{folder}/{below}"), below.parts[0] if kind == "test" else ""
                    if ending in YAML and has_properties and kind != "docs":
                        yield file, "schema"
                    elif ending == ".md" and has_properties and (kind == "docs" or "docs-paths" not in self.settings):
                        yield file, "docs"
                    elif ending in endings and inner != "fixtures":
                        yield file, "macro" if inner == "generic" else kind

    @cached_property
    def _ignored(self) -> GitIgnoreSpec:
        try:
            return GitIgnoreSpec.from_lines((self.content(".dbtignore") or b"").decode(errors="replace").splitlines())
        except ValueError as error:
            raise ValueError(f"{self.folder / '.dbtignore'} cannot be used ({error}); mend that line") from None


@lru_cache(maxsize=16)
def _mapping_in(content: bytes) -> dict[str, Any]:
    try:
        document = yaml.load(content, yaml.BaseLoader)  # which builds only text, lists and mappings
    except (yaml.YAMLError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def plain_path(file: str) -> str:
    """Also of one that dbt wrote on Windows."""
    return posixpath.normpath(file.replace("\\", "/"))
