"""A sample as Python source. The file's own text appears in it only as string constants."""

import codecs
import re
import textwrap
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

from piste.client.errors import ClientError
from piste.contract.csv_lines import loosely
from piste.declare.pipelines.formats import snowflake_encoding
from piste.declare.pipelines.table_steps import MAX_COLUMNS
from piste.importers.inference.samples import Column, Sample, read_sample
from piste.importers.inference.types import Reading, column_type

MAX_NAME_LENGTH = 60
MAX_COMPARED = 1_000
_CHOICES = {"decimal": (".", ","), "date_order": ("DMY", "MDY")}
_NO_VALUE = frozenset(("-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "\\n"))


def infer_load(path: Path | str, encoding: str = "utf-8") -> str:
    """The import and the declaration of a load that takes this file."""
    path = Path(path)
    try:
        codecs.lookup(encoding)
        is_default = snowflake_encoding(encoding) == "UTF8"
        sample = read_sample(path, encoding)
        if not is_default and sample.format == "Json":
            raise ValueError("Snowflake reads JSON only as UTF-8; save it so")
        if not is_default and sample.format != "Parquet":
            sample.options["encoding"] = encoding
        return _source(path, sample, _named(sample))
    except (ValueError, LookupError) as reason:
        raise ClientError(f"cannot infer a load from {path}: {reason}") from None


def _source(path: Path, sample: Sample, columns: dict[str, Column]) -> str:
    is_text = sample.format in ("Csv", "Tsv")
    reading = _reading(list(columns.values()), is_text)
    options = sample.options | {name: value for name, value in vars(reading).items() if value}
    file_name = re.sub(r"\.gz$", "", path.name, flags=re.IGNORECASE)
    stem, suffix = Path(file_name).stem, Path(file_name).suffix
    table = _identifier(re.sub(r"[\W_]+\d[\d\W_]*$", "", stem)) or "data"
    pattern = re.sub(r"\d+([-_.]\d+)*", "*", stem) + suffix
    arguments = [_text(f"raw.{table}"), f"files={_text(pattern.replace('[', '?'))}"]
    formats = [sample.format] if sample.format != "Csv" or options else []
    if formats:
        settings = (f"{name}={_text(value) if isinstance(value, str) else value}" for name, value in options.items())
        arguments.append(f"format={sample.format}({', '.join(settings)})")
    types = []
    for name, column in columns.items():
        kind = column.type or column_type(column.values, reading, is_text)
        remark = _remark(column, reading, is_text) if kind == "string" and not column.type else None
        types.append(f"{_text(name)}: {_text(kind)}," + (f"  # {remark}" if remark else ""))
    arguments.append(_mapping("columns", types))
    spelling = loosely if is_text else str.lower
    alike = Counter(spelling(column.name) for column in sample.columns)
    if fields := [
        f"{_text(name)}: {_text(column.name)},"
        for name, column in columns.items()
        if not sample.by_position and (spelling(name) != spelling(column.name) or alike[spelling(name)] > 1)
    ]:
        arguments.append(_mapping("fields", fields))
    if optional := [_text(name) for name, column in columns.items() if column.optional]:
        arguments.append(f"optional=[{', '.join(optional)}]")
    notes = [f"Inferred from {_text(path.name)}: {sample.basis}.", *sample.notes]
    return "\n".join(
        [
            f"from piste import {', '.join(sorted(['Load', *formats]))}\n",
            *(f"# {line}" for note in notes for line in textwrap.wrap(note, 118)),
            f"load_{table} = Load(",
            *(f"    {argument}," for argument in arguments),
            ")\n",
        ]
    )


def _named(sample: Sample) -> dict[str, Column]:
    """The columns under names that need no quotes, without those that `fields=` cannot tell apart."""
    if len(sample.columns) > MAX_COLUMNS:
        raise ValueError(f"it has {len(sample.columns):,} columns; a load takes up to {MAX_COLUMNS:,}")
    named: dict[str, Column] = {}
    uses = Counter(column.name for column in sample.columns)
    for number, column in enumerate(sample.columns, 1):
        is_record = column.name == "$" and sample.format in ("Json", "Parquet")
        if not sample.by_position and (uses[column.name] > 1 or not column.name or is_record):
            if column.name or column.values:
                sample.notes.append(f"Column {number} is left out: give it a name other than {_text(column.name)}.")
            continue
        name = _identifier(column.name) or f"column_{number}"
        while name in named:
            name += f"_{number}"
        named[name] = column
    if not named:
        raise ValueError("it has no columns with names of their own")
    return named


def _identifier(text: str) -> str:
    words = re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", text).casefold()
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", words) if not unicodedata.combining(letter))
    name = "_".join(re.findall("[a-z0-9]+", plain))[:MAX_NAME_LENGTH]
    return f"c_{name}" if name[:1].isdigit() else name


def _reading(columns: list[Column], is_text: bool) -> Reading:
    """Sets an option when some column can be read in only one of its ways, and none in only the other."""

    def typed(**option: str) -> set[int]:
        return {n for n, c in enumerate(columns) if column_type(c.values, Reading(**option), is_text) != "string"}

    chosen, anyway = {}, typed()
    for option, (one, other) in _CHOICES.items():
        first, second = typed(**{option: one}), typed(**{option: other})
        value, wider, narrower = (one, first, second) if first > second else (other, second, first)
        if wider > narrower and wider >= anyway and (option == "date_order" or wider > anyway):
            chosen[option] = value
    return Reading(**chosen)


def _remark(column: Column, reading: Reading, is_text: bool) -> str | None:
    """Why a column that is nearly of another type is text."""
    if not column.values:
        return "no value in the sample"
    texts = [value for value in column.values if isinstance(value, str)]
    for option, choices in _CHOICES.items():
        kinds = {value: column_type(texts, replace(reading, **{option: value}), is_text) for value in choices}
        if fitting := [value for value in choices if kinds[value] != "string"]:
            other = Reading(**(vars(reading) | {option: fitting[0]}))
            odd = (text for text in texts if column_type([text], reading, is_text) == "string")
            settings = " or ".join(f"{option}={_text(value)}" for value in fitting)
            kind = column_type(texts, other, is_text)
            return f"{_text(next(odd, texts[0]))} is ambiguous: for {kind}, give the format {settings}"
    words = sorted({text.strip() for text in texts if text.strip().lower() in _NO_VALUE})
    if (kind := column_type([text for text in texts if text.strip() not in words], reading, is_text)) != "string":
        return f"for {kind}, give the format nulls=[{', '.join(map(_text, words))}]"
    if all(text.isdecimal() for text in texts) and any(len(text) > 1 and text[0] == "0" for text in texts):
        return "text keeps the leading zeros"
    strays = [text for text in texts[:MAX_COMPARED] if column_type([text], reading, is_text) == "string"]
    if 0 < len(strays) < len(texts[:MAX_COMPARED]) / 2:
        return f"text because of values such as {_text(strays[0][:40])}"
    return None


def _mapping(argument: str, entries: list[str]) -> str:
    return "\n".join([f"{argument}={{", *(f"        {entry}" for entry in entries), "    }"])


def _text(value: str) -> str:
    """A Python constant on one line."""
    constant = repr(value)
    return constant if '"' in value or "'" in value else f'"{constant[1:-1]}"'
