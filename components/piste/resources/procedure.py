"""Stored procedures, with their code in a zip that depends on nothing but its paths and bytes."""

import base64
import functools
import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pulumi import Input, Resource, ResourceOptions

from piste.declare.errors import DeclarationError
from piste.declare.secrets import kept_secret, public
from piste.resources.base import SnowflakeObject, name_of
from piste.resources.runtime_code import PACKAGE
from piste.resources.storage import Stage
from piste.specs.procedure import CODE_ZIP, SESSION_WAREHOUSE, ProcedureSpec

MAX_CODE_BYTES = 100_000_000

Code = Path | Mapping[str, Path | str | bytes]


class Procedure(SnowflakeObject):
    """A stored procedure, with its source as `body`, or as `code` that is zipped and uploaded to `stage`.

    `code` is the Path of a module or package, or a dict from paths inside the zip to Paths or source text.
    `secrets` maps the names that the code uses to Snowflake secrets, which `external_access_integrations` must allow.
    Creating a Python procedure takes a warehouse, and `warehouse` is the one for a login that has none.
    """

    def __init__(
        self,
        name: str,
        *,
        database: Input[str],
        arguments: Mapping[str, str] | None = None,
        returns: str = "string",
        language: str = "python",
        handler: str | None = None,
        body: Input[str] | None = None,
        code: Code | None = None,
        stage: Input[str] | Stage | None = None,
        imports: Sequence[Input[str]] = (),
        packages: Sequence[Input[str]] = (),
        runtime_version: Input[str] = "3.11",
        secrets: Mapping[str, Input[str] | Resource] | None = None,
        external_access_integrations: Sequence[Input[str] | Resource] | Input[str] | Resource = (),
        execute_as: str = "caller",
        warehouse: Input[str] | None = None,
        comment: Input[str] | None = None,
        adopt: bool = False,
        role: Input[str] | None = None,
        resource_name: str | None = None,
        opts: ResourceOptions | None = None,
    ) -> None:
        if not isinstance(arguments, Mapping | None):
            raise DeclarationError(f"Procedure {name!r}: arguments= takes a dict of names and types, got {arguments!r}")
        if not isinstance(secrets, Mapping | None):
            raise DeclarationError(f"Procedure {name!r}: secrets= takes a dict such as {{'token': 'auth.api_token'}}")
        bound = {alias: _full_name(secret) for alias, secret in (secrets or {}).items()}
        given = external_access_integrations
        integrations = [*map(_full_name, given if isinstance(given, list | tuple) else [given])]
        digests, attachments = uploading(f"Procedure {name!r}", code, warehouse)
        fields = {
            "database": database,
            "role": role,
            "arguments": [{"name": argument, "type": kind} for argument, kind in (arguments or {}).items()],
            "returns": returns,
            "language": language,
            "handler": handler,
            "body": public(body, f"Procedure {name!r}: body="),
            "code": digests,
            "stage": None if stage is None else name_of(stage),
            "imports": imports,
            "packages": packages,
            "runtime_version": runtime_version,
            "secrets": public(bound, f"Procedure {name!r}: a name in secrets=", names=True) or None,
            "external_access_integrations": integrations or None,
            "execute_as": str(execute_as).lower(),
            "comment": comment,
            "adopt": adopt,
        }
        super().__init__(ProcedureSpec, name, fields, resource_name, opts, attachments)


def uploading(
    subject: str, code: Code | None, warehouse: Input[str] | None
) -> tuple[dict[str, str] | None, dict[str, Any]]:
    """The digests of a routine's code, and what the provider alone is given for creating it."""
    try:
        archive = None if code is None else pack(code)
    except (ValueError, OSError) as error:
        raise DeclarationError(f"{subject}: code: {error}") from None
    attachments: dict[str, Any] = {CODE_ZIP: base64.b64encode(archive.content).decode()} if archive else {}
    if warehouse is not None:
        attachments |= kept_secret({SESSION_WAREHOUSE: warehouse})
    return archive.digests if archive else None, attachments


def _full_name(given: Any) -> Any:
    """Lets an argument take a resource of pulumi-snowflake's, or its name."""
    return getattr(given, "fully_qualified_name", given) if isinstance(given, Resource) else given


@dataclass(frozen=True)
class Archive:
    digests: dict[str, str]
    content: bytes


def pack(code: Code) -> Archive:
    """Zips a procedure's code. Raises ValueError for a missing file, a path that leaves the zip, or too much code."""
    if not isinstance(code, Path | Mapping):
        raise ValueError("it takes a Path, or a dict of paths inside the zip; pass source text as body=")
    sources = {code.resolve().name: code} if isinstance(code, Path) else code
    files = dict(file for name, source in sources.items() for file in _files(name, source))
    if not files:
        raise ValueError("it holds no files")
    contents, size = {}, 0
    for name, source in sorted(files.items()):
        size += source.stat().st_size if isinstance(source, Path) else len(source)
        if size > MAX_CODE_BYTES:
            raise ValueError(f"it is over {MAX_CODE_BYTES:,} bytes; put large files on a stage and use imports=")
        content = source.read_bytes() if isinstance(source, Path) else source
        contents[name] = content.encode() if isinstance(content, str) else content
    return _archive(tuple(contents.items()))


@functools.lru_cache(maxsize=4)  # every pipeline has the same runtime
def _archive(files: tuple[tuple[str, bytes], ...]) -> Archive:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # Python finds a package that has no __init__.py only if the zip lists its folder.
        for folder in sorted({str(folder) for name, _ in files for folder in PurePosixPath(name).parents[:-1]}):
            archive.writestr(_entry(f"{folder}/", 0o755), b"")
        for name, content in files:
            archive.writestr(_entry(name, 0o644), content, zipfile.ZIP_DEFLATED)
    digests = {name: _digest(content) for name, content in files}
    # Pulumi saves all of its state after each resource, so the runtime's many files get one digest between them.
    if runtime := [(name, digests.pop(name)) for name, _ in files if name.startswith(f"{PACKAGE}/")]:
        digests[f"{PACKAGE}/"] = _digest(repr(runtime).encode())
    return Archive(digests, buffer.getvalue())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _entry(name: str, mode: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)  # dated 1980, whenever the file was written
    entry.create_system, entry.external_attr = 3, mode << 16
    return entry


def _files(name: str, source: Path | str | bytes) -> Iterator[tuple[str, Path | str | bytes]]:
    inside = PurePosixPath(name)
    if inside.is_absolute() or ".." in inside.parts:
        raise ValueError(f"{name!r} is outside the zip; use a relative path such as 'jobs/main.py'")
    if not isinstance(source, Path) or source.is_file():
        yield str(inside), source
    elif source.is_dir():
        for file in source.rglob("*"):
            parts = file.relative_to(source).parts
            if file.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in parts):
                yield str(inside.joinpath(*parts)), file
    else:
        raise ValueError(f"there is no file or folder at {source.absolute()}")
