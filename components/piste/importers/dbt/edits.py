"""Finds the files of a project that were edited, removed or added after its manifest was compiled."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import product
from pathlib import Path

from piste.importers.dbt.manifest import BUILT, Findings, Macro, Manifest, Node
from piste.importers.files import read_yaml
from piste.importers.problems import Problems

_ENDINGS = {"model": ("sql", "py"), "seed": ("csv",)}
_SNAPSHOT_KEYS = ("alias", "check_cols", "database", "hard_deletes", "schema", "strategy", "unique_key", "updated_at")


def check_edits(manifest: Manifest, nodes: Iterable[Node], project: Path | None, problems: Problems) -> None:
    """A file that is missing counts as removed only if others of its kind are there."""
    kinds: dict[tuple[str, str], list[Node | Macro]] = defaultdict(list)
    hashed = (
        node for node in nodes if node.resource_type in (*BUILT, "test") and node.checksum.name.lower() == "sha256"
    )
    entries: list[Node | Macro] = [*hashed, *manifest.macros.values()]
    for entry in entries:
        if entry.original_file_path:
            kinds[entry.package_name, entry.resource_type].append(entry)
    for (package, kind), entries in kinds.items():
        if not (folder := manifest.folder_of(package, project)):
            continue
        texts = {file: _text(folder / file) for file in {entry.file for entry in entries}}
        has_others = any(text is not None for text in texts.values())
        for entry in entries:
            findings, text = Findings(problems, entry), texts[entry.file]
            if text is None:
                if has_others and kind != "seed":  # a seed may be elsewhere, and is looked for when it is read
                    findings.unsupported("checksum", "was removed after the compile; run `dbt compile` again")
            elif not _is_compiled(entry, text):
                findings.unsupported("checksum", "was edited after the compile; run `dbt compile` again")
    if root := manifest.project_name and manifest.folder_of(manifest.project_name, project):
        known = {os.path.normpath(root / file) for file in manifest.files}
        for file in _node_files(root):
            if os.path.normpath(file) not in known and _text(file):
                message = "was added after the compile; run `dbt compile` again"
                problems.unsupported(Path(os.path.relpath(file, root)).as_posix(), f"{file.stem}.checksum", message)


def _node_files(root: Path) -> Iterator[Path]:
    """Those of which dbt makes a model or a seed. None if only dbt can tell which they are."""
    try:
        settings = read_yaml(root / "dbt_project.yml")
    except ValueError:
        return
    if isinstance(settings, dict) and not (root / ".dbtignore").exists():
        for kind, endings in _ENDINGS.items():
            folders = settings.get(f"{kind}-paths", [f"{kind}s"])
            for folder, ending in product(folders if isinstance(folders, list) else (), endings):
                yield from sorted((root / str(folder)).rglob(f"[!.#~]*.{ending}"))


def _text(file: Path) -> str | None:
    """As dbt reads it: stripped, with its BOM and its line ends."""
    try:
        return file.read_bytes().decode(errors="replace").strip()
    except OSError:
        return None


def _is_compiled(entry: Node | Macro, text: str) -> bool:
    """Line ends do not count, since Git changes them between the machine that compiles and the one that deploys."""
    plain = _with_lf(text)
    if isinstance(entry, Macro):  # it has no checksum
        return _with_lf(entry.macro_sql) in plain
    windows = plain.replace("\n", "\r\n")
    forms = [text, plain, windows]
    if entry.checksum.name.isupper() and entry.resource_type != "seed":
        # Fusion hashes SQL with its spacing evened out, and a snapshot without the tags around it.
        block = re.search(r"\{%-?\s*snapshot\b.*?%\}(.*)\{%-?\s*endsnapshot", plain, re.DOTALL)
        forms += [" ".join((block[1] if block else plain).split()), f"{plain}\n", f"{windows}\r\n"]
    if entry.checksum.checksum in (sha256(form.encode()).hexdigest() for form in forms):
        return True
    if entry.file.endswith((".yml", ".yaml")):
        return _is_same_snapshot(entry, text)
    return bool(entry.raw_code) and _with_lf(entry.raw_code) == plain


def _is_same_snapshot(node: Node, text: str) -> bool:
    """dbt keeps a snapshot's old checksum when another part of its YAML file changes, so its entry is compared."""
    try:
        document = read_yaml(text.encode())
    except ValueError:  # such as for an alias, which dbt takes
        return True
    listed = document.get("snapshots") if isinstance(document, dict) else None
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict) and (entry.get("name") == node.name or "{" in str(entry.get("name"))):
            config = entry["config"] if isinstance(entry.get("config"), dict) else {}
            pairs = [(config[key], node.config.get(key)) for key in _SNAPSHOT_KEYS if key in config]
            pairs.append((entry.get("relation"), node.raw_code.removeprefix("select * from {{ ").removesuffix(" }}")))
            if all(written == compiled or "{" in str(written) for written, compiled in pairs):
                return True
    return False


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")
