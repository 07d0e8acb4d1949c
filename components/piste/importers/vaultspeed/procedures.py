"""The names of a vault's procedures, from mappings, from the caller, and from an export's other files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

from piste.importers.vaultspeed.export import File
from piste.importers.vaultspeed.info import INCR, INIT, Info
from piste.sql.quoting import MAX_NAME_LENGTH, parse_name, qualified

START = "SET_FMC_MTD_"
STATUS = "FMC_UPD_RUN_STATUS_"
OBJECT_STATUS = "FMC_UPD_OBJECT_STATUS_"

# Unlike Snowflake's names, these may be in backticks, and are bounded because whole files are searched for them.
_PART = r'(?:"[^"\n]{1,255}"|`[^`\n]{1,255}`|[A-Za-z_][\w$]{0,254})'
_NAMED = re.compile(rf"\b(?:CALL|PROCEDURE)\s+({_PART}(?:\.{_PART}){{1,2}})\s*\(", re.IGNORECASE)


class Procedure(NamedTuple):
    """A procedure's schema and name, as Snowflake stores them."""

    schema: tuple[str, ...]
    name: str

    @classmethod
    def of(cls, schema: str, name: str) -> Self:
        """`schema` brings its own quotes. The name is taken letter for letter, as the vendor's flow does."""
        if len(parts := _parts(schema)) > 2:
            raise ValueError(f"has the map_schema {schema!r:.80}; write schema or database.schema")
        return cls(parts, "").named(name)

    @classmethod
    def parse(cls, text: str, schema: tuple[str, ...]) -> Self:
        *own, name = _parts(text)
        if len(own) > 2:
            raise ValueError(f"{text!r:.80} has too many parts; write schema.procedure")
        return cls(tuple(own) or schema, name)

    def named(self, name: str) -> Self:
        if not (name.strip() and len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise ValueError(
                f"{name!r:.60} is no name for a procedure; use 1 to {MAX_NAME_LENGTH} printable characters"
            )
        return self._replace(name=name)

    @property
    def sql(self) -> str:
        return qualified(*self.schema, self.name)


def find_procedure(files: list[File], prefix: str, info: Info, load_type: str | None) -> Procedure | None:
    """The one that the flow's Airflow file calls, or else that an SQL file creates. Raises ValueError for several."""
    dag = re.compile(rf"""\bdag_id\s*=\s*["']{re.escape(info.text("dag_name"))}["']""", re.IGNORECASE)
    flows = list(_texts(files, ".py"))
    own = [info.file.text()] if info.file and info.is_dag else [text for text in flows if dag.search(text)]
    found = _named(own, prefix)
    found = found or _named([*flows, *_texts(files, ".sql")], prefix)
    if prefix == START and load_type:
        other = INCR if load_type == INIT else INIT
        found = [each for each in found if f"_{other}_" not in each.name.upper()[: len(START) + 8]]
    for mark in (rf"^{prefix}{re.escape(info.text('flow_type'))}_", rf"_{re.escape(info.text('src_short_name'))}$"):
        found = [each for each in found if re.search(mark, each.name, re.IGNORECASE)] or found
    if len(found) > 1:
        raise ValueError(f"the export has several: {', '.join(each.sql for each in found[:10])}; name one")
    return found[0] if found else None


def object_status_prefix(status: Procedure) -> Procedure | None:
    """Beside FMC_UPD_RUN_STATUS_FL_SHOP, VaultSpeed makes FMC_UPD_OBJECT_STATUS_SHOP_<object>."""
    if not (source := re.fullmatch(rf"{STATUS}FL_(.+)", status.name, re.IGNORECASE)):
        return None
    return status.named(f"{OBJECT_STATUS.lower() if status.name[0].islower() else OBJECT_STATUS}{source[1]}_")


def _parts(text: str) -> tuple[str, ...]:
    return parse_name(re.sub(r'"[^"]*"|`([^`"]*)`', lambda part: f'"{part[1]}"' if part[1] else part[0], text))


def _texts(files: list[File], suffix: str) -> Iterator[str]:
    """The texts of the files with this suffix. An unreadable one is skipped, and its procedure reported as missing."""
    for file in files:
        if file.name.endswith(suffix):
            with suppress(ValueError):
                yield file.text()


def _named(texts: list[str], prefix: str) -> list[Procedure]:
    names = (name for text in texts for name in _NAMED.findall(text) if prefix in name.upper())
    return sorted({each for name in names if (each := Procedure.parse(name, ())).name.upper().startswith(prefix)})
