"""Finds the files of a project that were edited, removed or added after its manifest was compiled.

The manifest has checksums of nodes and the text of macros. The other files are compared with dbt Core's cache or,
where that lacks them, judged by their times. If those mean nothing, a warning says what was not compared.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from piste.importers.dbt.compile_record import CACHE, Parsed, compiled_here_at, parsed_files
from piste.importers.dbt.manifest import BUILT, Findings, Macro, Manifest, Node
from piste.importers.dbt.packages import LISTS, LOCK, check_packages
from piste.importers.dbt.project_files import SETTINGS, YAML, ProjectFiles
from piste.importers.files import read_yaml
from piste.importers.problems import Problems
from piste.wording import some

_COMPILE = "the compile; run `dbt compile` again"
_OF_NODES = (*BUILT, "test")
_OF_SETTINGS = ("project", "schema", "macro", "docs")
_NEVER_HASHED = {"vars.yml": "project", **dict.fromkeys((*LISTS, LOCK), "packages")}
_CODE_PAGES = ("utf-8", "cp1252", "cp1250", "cp1251", "cp932", "cp936", "cp949")
_INERT = re.compile(r"\{#.*?#\}|\{%-?\s*raw\s*-?%\}.*?\{%-?\s*endraw", re.DOTALL)
_BLOCK = re.compile(r"^\s*\{%-?\s*(?:macro|snapshot|(test))\s+(\w+)", re.MULTILINE)
_SNAPSHOT_KEYS = ("alias", "check_cols", "database", "hard_deletes", "schema", "strategy", "unique_key", "updated_at")


class Edits:
    """Each file is reported once."""

    def __init__(self, project: Path | None, problems: Problems) -> None:
        self._project, self._problems = project, problems
        self._reported: set[tuple[str, str]] = set()  # packages and paths

    def check(self, manifest: Manifest, nodes: Iterable[Node], full_refresh: Manifest | None) -> None:
        """`nodes` are those that are not skipped. Those of `full_refresh` are compared with them as they are used."""
        self._check_entries(manifest, nodes)
        if manifest.project_name and (root := manifest.folder_of(manifest.project_name, self._project)):
            self._check_files(manifest, root, (*_OF_NODES, *_OF_SETTINGS), _COMPILE)
            if full_refresh:
                fix = f"the compile of {full_refresh.file}; compile that again too"
                self._check_files(full_refresh, root, _OF_SETTINGS, fix)

    def _check_entries(self, manifest: Manifest, nodes: Iterable[Node]) -> None:
        """A file that is missing counts as removed only if others of its kind are there."""
        kinds: dict[tuple[str, str], list[Node | Macro]] = defaultdict(list)
        hashed = (node for node in nodes if node.resource_type in _OF_NODES and node.checksum.name.lower() == "sha256")
        entries: list[Node | Macro] = [*hashed, *manifest.macros.values()]
        for entry in entries:
            if entry.original_file_path:
                kinds[entry.package_name, entry.resource_type].append(entry)
        for (package, kind), entries in kinds.items():
            if not (folder := manifest.folder_of(package, self._project)):
                continue
            files = ProjectFiles(folder)
            texts = {file: files.text(file) for file in {entry.file for entry in entries}}
            # A seed may be elsewhere, and is looked for when it is read.
            may_lack = kind == "seed" or all(text is None for text in texts.values())
            for entry in entries:
                text = texts[entry.file]
                if not (may_lack if text is None else _is_compiled(entry, text)):
                    self._reported.add((package, entry.file))
                    change = "removed" if text is None else "edited"
                    Findings(self._problems, entry).unsupported("checksum", f"was {change} after {_COMPILE}")

    def _check_files(self, manifest: Manifest, root: Path, kinds: Collection[str], fix: str) -> None:
        """The files that no enabled node has a checksum of."""
        if not (root / SETTINGS).is_file():
            return
        own, parsed = str(manifest.project_name), parsed_files(manifest, root)
        check_packages(ProjectFiles(root), parsed, self._problems)
        for package in {own: None} | parsed:
            folder = manifest.folder_of(package, root)
            if folder and (folder / SETTINGS).is_file():
                files = _Comparison(manifest, package, ProjectFiles(folder), parsed.get(package, {}))
                for file, change in files.changes(kinds):
                    if (package, file) not in self._reported:
                        self._reported.add((package, file))
                        shown = file if package == own else f"{folder.parent.name}/{package}/{file}"
                        self._problems.unsupported(shown, f"{Path(file).stem}.checksum", f"was {change} after {fix}")
                if files.unknown:
                    doubt = f"cannot tell whether {some(files.unknown, 3)} changed after the compile"
                    keep = "" if parsed else f", or keep dbt Core's {CACHE} beside the manifest"
                    self._problems.warn(manifest.file, "checksum", f"{doubt}; compile where you deploy{keep}")


class _Comparison:
    """One package's files, now and at the compile. `parsed` is empty if there is no cache."""

    def __init__(self, manifest: Manifest, package: str, files: ProjectFiles, parsed: Mapping[str, Parsed]) -> None:
        self._manifest, self._files, self._parsed = manifest, files, parsed
        self.unknown: list[str] = []
        nodes = [node for node in manifest.nodes.values() if node.package_name == package]
        self._of_nodes = {node.file for node in nodes if not node.file.endswith(YAML)}
        entries = [entry for entry in manifest.entries if entry.package_name == package]
        self._names = {entry.name for entry in entries}
        self._known = {file for entry in entries for file in (entry.file, entry.patch_file)}
        self._kinds = dict(files.listed(with_test_properties=not manifest.is_before_1_9)) | {SETTINGS: "project"}
        if parsed:
            self._kinds |= {file: each.kind for file, each in parsed.items()}
        else:
            self._kinds |= {file: "schema" for file in self._known - {SETTINGS} if file.endswith(YAML)}
        if package == manifest.project_name:
            self._kinds |= {file: kind for file, kind in _NEVER_HASHED.items() if (files.folder / file).is_file()}

    def changes(self, kinds: Collection[str]) -> Iterator[tuple[str, str]]:
        paths = {file: self._files.folder / file for file in self._kinds}
        there = {file for file, path in paths.items() if path.is_file()}
        compiled_at = compiled_here_at(self._manifest, (paths[file] for file in there))
        has_code = any(self._kinds[file] in ("model", "macro") for file in there)  # or it has only what a deploy needs
        for file, kind in self._kinds.items():
            if file in self._of_nodes or kind not in (*kinds, "packages"):
                continue
            text, parsed = self._files.text(file), self._parsed.get(file)
            if text is None:
                if (parsed or file in self._known) and has_code and kind not in ("seed", "docs"):
                    yield file, "removed"
            elif kind == "docs" and not re.search(r"\{%-?\s*docs\b", text):
                continue
            elif parsed:
                if kind != "seed" and not self._has_checksum(file, text, parsed):
                    yield file, "edited"
            elif text and self._is_new(file, kind):
                yield file, "added"
            elif text and self._is_new_block(kind, text):
                yield file, "edited" if file in self._known else "added"
            elif compiled_at and paths[file].stat().st_mtime > compiled_at:
                yield file, "saved"
            elif not compiled_at and text and kind in ("project", "schema"):
                self.unknown.append(file)

    def _has_checksum(self, file: str, text: str, parsed: Parsed) -> bool:
        if parsed.kind != "project":
            return _hashes_to(parsed.checksum, [*_with_any_line_ends(text), _evened(text)])
        # dbt reads this one whole, in the encoding of its machine.
        content = self._files.content(file) or b""
        return _hashes_to(parsed.checksum, (_with_lf(content.decode(page, "replace")) for page in _CODE_PAGES))

    def _is_new(self, file: str, kind: str) -> bool:
        if self._parsed:
            return file not in _NEVER_HASHED
        return kind in ("model", "seed", "test") and file not in self._known

    def _is_new_block(self, kind: str, text: str) -> bool:
        blocks = _BLOCK.findall(_INERT.sub("", text)) if kind in ("macro", "snapshot") else []
        return any((f"test_{name}" if is_test else name) not in self._names for is_test, name in blocks)


def _is_compiled(entry: Node | Macro, text: str) -> bool:
    """Spacing does not count where dbt evens it out, since it then keeps the older text even as it compiles again."""
    plain = _with_lf(text)
    if isinstance(entry, Macro):  # it has no checksum
        return _evened(entry.macro_sql) in _evened(text)
    forms = _with_any_line_ends(text)
    if entry.resource_type != "seed" and entry.language == "sql":
        forms.append(_evened(text))  # since dbt Core 1.12
    if entry.checksum.name.isupper() and entry.resource_type != "seed":
        # Fusion hashes a snapshot without the tags around it.
        block = re.search(r"\{%-?\s*snapshot\b.*?%\}(.*)\{%-?\s*endsnapshot", plain, re.DOTALL)
        forms += [_evened(block[1] if block else plain), *_with_any_line_ends(f"{plain}\n")]
    if _hashes_to(entry.checksum.checksum, forms):
        return True
    if entry.file.endswith(YAML):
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


def _hashes_to(checksum: str, forms: Iterable[str]) -> bool:
    return any(sha256(form.encode()).hexdigest() == checksum for form in forms)


def _with_any_line_ends(text: str) -> list[str]:
    """Git changes them between the machine that compiles and the one that deploys."""
    return [text, _with_lf(text), _with_lf(text).replace("\n", "\r\n")]


def _evened(text: str) -> str:
    return " ".join(text.split())
