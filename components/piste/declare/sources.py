"""Users' SQL, given as text or as a file.

sqlglot is imported only where text is parsed, which a program whose queries are all in the cache never does.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from pydantic import BeforeValidator

from piste.declare.names import Reference
from piste.declare.query_cache import query_cache
from piste.declare.secrets import holds_config, secret_in

if TYPE_CHECKING:
    from sqlglot import exp

_FILES: dict[str, Path] = {}  # by their text, which is all that a declaration keeps


def file_of(text: str) -> str | None:
    """The file that SQL was read from, for a message."""
    return str(_FILES[text]) if text in _FILES else None


def _read(source: object) -> object:
    if isinstance(source, str) and source.lower().endswith(".sql") and len(source.split()) == 1:
        raise ValueError(f"{source!r} looks like a file's name; pass Path({source!r})")
    if not isinstance(source, Path):
        return source
    try:
        text = source.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {source.absolute()}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    if key := secret_in(text):
        raise ValueError(f"{source.name} {holds_config(key)}")
    _FILES[text] = source
    return text


if TYPE_CHECKING:
    SqlSource = str | Path
else:
    SqlSource = Annotated[str, BeforeValidator(_read)]


@dataclass(frozen=True)
class Select:
    """One query, and what parsing it told. Positions refer to `text`, which has no closing semicolon."""

    text: str
    references: tuple[Reference, ...]
    column_names: list[str] | None  # the result's columns as SQL, if the text alone tells them
    deterministic: bool
    has_star: bool
    outline: str  # as JSON, which most previews need not read; see query_outline.py

    @classmethod
    def parse(cls, source: str) -> "Select":
        if (facts := query_cache().get(source)) is None:
            from piste.declare.query_facts import facts_of

            query_cache().put(source, facts := facts_of(source))
        start, end, tables, column_names, deterministic, has_star, outline = facts
        mentions = tuple(Reference(tuple(parts), position) for parts, position in tables)
        return cls(source[start:end], mentions, column_names, deterministic, has_star, outline)

    @cached_property
    def tree(self) -> "exp.Query":
        """Parses the text again, so what every step needs belongs in a field."""
        from piste.declare.parsing import parse

        return cast("exp.Query", parse(self.text)[0])


def checked_statements(source: str) -> list[str]:
    """The statements in the text. Raises ValueError, with the line, for one that is surely wrong."""
    from piste.declare.parsing import check_statement, split

    statements, position = split(source), 0
    for statement in statements:
        position = source.index(statement, position)
        check_statement(statement, first_line=source.count("\n", 0, position) + 1)
    return statements
