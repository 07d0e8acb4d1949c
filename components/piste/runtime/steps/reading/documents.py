"""Reads JSON and Parquet, whose records Snowflake gives as objects."""

from collections.abc import Sequence
from itertools import accumulate

from ....contract import scratch
from ....contract.descriptions import Field
from ....contract.scratch import FILE, RECORD, SHAPE
from ....sql.column_types import SEMI_STRUCTURED
from ....sql.quoting import literal
from .left_out import undeclared_keys
from .reader import LINES, Reader, numbered

DOCUMENTS = "PISTE_DOCUMENTS"
WHOLE_RECORD = "$"
NOT_JSON = "is not valid JSON: "  # which the line follows

_MOMENT = "'YYYY-MM-DD HH24:MI:SS.FF9'"


class DocumentReader(Reader):
    place = "record"
    options: str

    # A cast to text may drop digits, so these types are spelled out. {0} is the value if it has that type, else NULL:
    # Snowflake may work out a branch of CASE for rows that do not take it, so no cast may see another type.
    spellings: tuple[tuple[str, str], ...] = ()

    def scan(self) -> None:
        self.create(DOCUMENTS, ["V VARIANT", "BROKEN VARCHAR"])
        self.copy_documents(self.wanted())
        required = [field for field in self.load.fields if not field.optional]
        counts = "".join(f", COUNT_IF({self.is_present(field)})" for field in required)
        for path, content_key, *present in self.account.run(
            f"SELECT {FILE}, HASH_AGG({RECORD}, NVL(V, TO_VARIANT(BROKEN))){counts} FROM {DOCUMENTS} GROUP BY 1"
        ):
            self.files[path].content_key = str(content_key)
            if missing := [field.name_in_file for field, count in zip(required, present, strict=True) if not count]:
                self.files[path].fault = (
                    f"no record has {', '.join(missing[:10])}; "
                    "give the file's name for it in fields=, or list it in optional="
                )

    def copy_documents(self, paths: Sequence[str]) -> None:
        self.copy(f"{DOCUMENTS} ({FILE}, {RECORD}, V)", ["$1"], paths, self.options)

    def fields(self) -> str | None:
        for path, name in self.account.run(query) if (query := self.undeclared()) else ():
            self.files[path].undeclared = [*self.files[path].undeclared, self.account.secrecy.name(name)]
        variants, texts = [], []
        for number, field in enumerate(self.load.fields, 1):
            value = scratch.variant(number)
            variants.append(f"STRIP_NULL_VALUE({self.value(field)}) AS {value}")
            text = self._as_text(value)
            texts.append(f"{value if field.type in SEMI_STRUCTURED else text} AS {scratch.field(number)}")
        records = f"SELECT {FILE}, {RECORD}, {self.shape()} AS {SHAPE}, {', '.join(variants)} FROM {DOCUMENTS}"
        return f"SELECT *, {', '.join(texts)} FROM ({records})"

    def value(self, field: Field) -> str:
        """A key may hold dots itself."""
        steps = _steps(field)
        if field.former:
            return f"NVL({steps[-1]}, {_member('V', field.former)})"
        return f"NVL({_member('V', field.name_in_file)}, {steps[-1]})" if len(steps) > 2 else steps[-1]

    def is_present(self, field: Field) -> str:
        nulls_above = (f"IS_NULL_VALUE({above})" for above in _steps(field)[1:-1])
        return " OR ".join([f"{self.value(field)} IS NOT NULL", *nulls_above])

    def shape(self) -> str:
        return (
            f"CASE WHEN BROKEN IS NOT NULL THEN {literal(NOT_JSON)} || LEFT(BROKEN, 100) "
            "WHEN NOT NVL(IS_OBJECT(V), FALSE) THEN 'is not a JSON object' END"
        )

    def _as_text(self, value: str) -> str:
        plain = f"{value}::VARCHAR"
        is_cut = f"TRY_TO_DOUBLE({plain}) <> AS_DOUBLE({value})"
        double = f"IFF(TYPEOF({value}) = 'DOUBLE', IFF({is_cut}, TO_JSON({value}), NULL), NULL)"
        spelled = (sql.format(f"IFF(TYPEOF({value}) = '{kind}', {value}, NULL)") for kind, sql in self.spellings)
        return f"COALESCE({', '.join([double, *spelled, plain])})"

    def undeclared(self) -> str | None:
        """A query for each file's other names, unless the load takes whole records."""
        names = [name for field in self.load.fields for name in (field.name_in_file, field.former) if name]
        declared = dict.fromkeys([*names, *(name.partition(".")[0] for name in names)])
        return None if WHOLE_RECORD in names else undeclared_keys(DOCUMENTS, "V", declared)

    def places(self, paths: Sequence[str]) -> str:
        return numbered(DOCUMENTS)


class JsonReader(DocumentReader):
    options = "TYPE = JSON STRIP_OUTER_ARRAY = TRUE NULL_IF = ()"

    def copy_documents(self, paths: Sequence[str]) -> None:
        super().copy_documents(paths)
        if self.load.tolerates and (unparsed := [path for path in paths if self.files[path].fault]):
            self._copy_line_by_line(unparsed)

    def _copy_line_by_line(self, paths: Sequence[str]) -> None:
        """In NDJSON a corrupt line harms no other. In an array or indented JSON, a line is not a record."""
        self.copy_lines(paths)
        self.split_at_carriage_returns()
        parsed = f"(SELECT *, TRY_PARSE_JSON(TEXT) AS V FROM {LINES} WHERE TRIM(TEXT) <> '')"
        is_object = "NVL(IS_OBJECT(V), FALSE)"
        ndjson = (
            f"SELECT {FILE} FROM {parsed} GROUP BY 1 HAVING 2 * COUNT_IF({is_object}) >= COUNT(*) "
            f"AND COUNT_IF({is_object}) = COUNT_IF({is_object} AND STARTSWITH(TEXT, '{{')) "
            f"AND NOT STARTSWITH(LTRIM(MIN_BY(TEXT, {RECORD})), '[')"
        )
        for (path,) in self.account.run(ndjson):
            self.files[path].fault = None
        self.account.run(
            f"INSERT INTO {DOCUMENTS} SELECT {FILE}, {RECORD}, V, IFF(V IS NULL, TEXT, NULL) FROM {parsed} "
            f"WHERE {FILE} IN ({ndjson})"
        )


class ParquetReader(DocumentReader):
    # Only this scanner shows NULLs, which tells a column without values from one that is missing.
    options = "TYPE = PARQUET USE_VECTORIZED_SCANNER = TRUE USE_LOGICAL_TYPE = TRUE BINARY_AS_TEXT = FALSE NULL_IF = ()"
    spellings = (
        ("DATE", "TO_CHAR({0}::DATE, 'YYYY-MM-DD')"),
        ("TIME", "TO_CHAR({0}::TIME, 'HH24:MI:SS.FF9')"),
        ("TIMESTAMP_NTZ", f"TO_CHAR({{0}}::TIMESTAMP_NTZ, {_MOMENT})"),
        ("TIMESTAMP_LTZ", f"TO_CHAR(CONVERT_TIMEZONE('UTC', {{0}}::TIMESTAMP_LTZ), {_MOMENT}) || 'Z'"),
        ("BINARY", "HEX_ENCODE({0}::BINARY)"),
    )


def _steps(field: Field) -> list[str]:
    """The record, and each value on the way down to the field's."""
    keys = [] if field.source == WHOLE_RECORD else field.source.split(".") if field.source else [field.column]
    return list(accumulate(keys, _member, initial="V"))


def _member(value: str, key: str) -> str:
    return f"GET_IGNORE_CASE({value}, {literal(key)})"
