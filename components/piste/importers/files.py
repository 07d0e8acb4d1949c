"""Reading text, JSON and YAML. Each function raises ValueError with a message that goes after the file's name."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 64 * 2**20
MAX_NESTING = 100


def read_text(source: Path | bytes, max_bytes: int = MAX_FILE_BYTES) -> str:
    """A file's text, without a BOM and with LF for line ends."""
    if isinstance(source, Path):
        try:
            with source.open("rb") as file:
                source = file.read(min(source.stat().st_size, max_bytes) + 1)
        except OSError as error:
            raise ValueError(f"cannot be read: {error.strerror}") from None
    if len(source) > max_bytes:
        raise ValueError(f"is larger than {max_bytes:,} bytes, which is the limit; split it")
    try:
        return source.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8 text; save it as UTF-8") from None


def read_json(source: Path | bytes, max_bytes: int = MAX_FILE_BYTES) -> Any:
    text = read_text(source, max_bytes)
    if not text.strip():
        raise ValueError("is empty; export it again")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or not text[error.pos :].strip():
            raise ValueError(f"is cut off at line {error.lineno}; copy or export it again") from None
        raise ValueError(f"is not JSON at line {error.lineno}, column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise ValueError("is nested too deeply to read") from None


def read_yaml(source: Path | bytes) -> Any:
    """Every value is text or None, so that `no`, `010` and `1.10` stay as they were written."""
    import yaml

    text = read_text(source)
    opened: list[list[Any]] = [[]]
    try:
        # From events, since the library's own builder recurses in C without a limit and hides repeated keys.
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if isinstance(event, yaml.ScalarEvent):
                is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
                opened[-1].append(None if is_null else event.value)
            elif isinstance(event, yaml.AliasEvent):
                raise ValueError(f"uses the alias *{event.anchor}; write the value out")
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append([])
                if len(opened) > MAX_NESTING:
                    raise ValueError(f"is nested more than {MAX_NESTING} deep")
            elif isinstance(event, yaml.CollectionEndEvent):
                items = opened.pop()
                opened[-1].append(_mapping(items) if isinstance(event, yaml.MappingEndEvent) else items)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        if mark and mark.index >= len(text.rstrip()):
            raise ValueError(f"is cut off, or lacks a closing quote or bracket: {error.problem}") from None
        raise ValueError(f"is not YAML at line {mark.line + 1 if mark else 1}: {error.problem}") from None
    except yaml.YAMLError:
        raise ValueError("has control characters, so it is not YAML; save it as UTF-8 text") from None
    documents = [document for document in opened[0] if document is not None]
    if len(documents) > 1:
        raise ValueError(f"has {len(documents)} documents; keep one to a file")
    return documents[0] if documents else None


def _mapping(items: list[Any]) -> dict[str, Any]:
    if not all(isinstance(key, str) for key in items[::2]):
        raise ValueError("has a key that is not text; put quotes around a value that begins with {{")
    return _without_repeats(zip(items[::2], items[1::2], strict=True))


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"has the key {key!r} twice; keep one")
        found[key] = value
    return found
