"""What loads assume of staged files."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from piste.client.doctor.assumptions.assumption import Assumption, Broken, expect
from piste.client.doctor.assumptions.scratch import Scratch
from piste.client.statements import StageRunner
from piste.sql import xml
from piste.sql.batches import NAMES_PER_STATEMENT
from piste.sql.errors import StepFailed
from piste.sql.quoting import literal, stage_path
from piste.sql.stages import copy_files, copy_renamed, list_files, path_in_stage, remove_files


def _stage_with(scratch: Scratch, name: str, files: Mapping[str, str]) -> str:
    stage = scratch.name(name)
    scratch.sql(f"CREATE STAGE {stage}")
    with tempfile.TemporaryDirectory(prefix="piste-doctor-") as local:
        for path, text in files.items():
            folder, slash, last = path.rpartition("/")
            (file := Path(local, last)).write_text(text, encoding="utf-8", newline="")
            source = literal(f"file://{file.as_posix()}")
            scratch.sql(f"PUT {source} {stage_path(stage, folder + slash)} AUTO_COMPRESS = FALSE")
    return stage


def _short_record(scratch: Scratch) -> None:
    stage = _stage_with(scratch, "SHORT_RECORD_FILES", {"a.csv": "a,\nb\n"})
    table = scratch.name("SHORT_RECORD_ROWS")
    scratch.sql(f"CREATE TABLE {table} (F1 VARCHAR, F2 VARCHAR, F3 VARCHAR)")
    scratch.sql(
        f"COPY INTO {table} FROM (SELECT $1, $2, $3 FROM @{stage}) "
        "FILE_FORMAT = (TYPE = CSV EMPTY_FIELD_AS_NULL = FALSE NULL_IF = () FIELD_OPTIONALLY_ENCLOSED_BY = '\"')"
    )
    rows = [tuple(row.values()) for row in scratch.sql(f"SELECT * FROM {table} ORDER BY F1")]
    expect("three fields of the lines 'a,' and 'b'", rows, [("a", "", None), ("b", None, None)])


def _blank_lines_count(scratch: Scratch) -> None:
    stage, table = _stage_with(scratch, "BLANK_LINE_FILES", {"a.txt": "a\n\nb\n"}), scratch.name("BLANK_LINE_ROWS")
    scratch.sql(f"CREATE TABLE {table} (N INT, TEXT VARCHAR)")
    scratch.sql(
        f"COPY INTO {table} FROM (SELECT METADATA$FILE_ROW_NUMBER, $1 FROM @{stage}) "
        "FILE_FORMAT = (TYPE = CSV FIELD_DELIMITER = NONE SKIP_BLANK_LINES = FALSE) ON_ERROR = CONTINUE"
    )
    expect("the number of the line after a blank one", scratch.value(f"SELECT N FROM {table} WHERE TEXT = 'b'"), 3)


def _xml_elements(scratch: Scratch) -> None:
    rows = '<r n="01"><t>007</t></r><!-- c --><r><t>a <!-- c -->&amp; <![CDATA[<b>]]></t><x:t/></r><r><t/></r>'
    stage = _stage_with(scratch, "XML_FILES", {"a.xml": f'<?xml version="1.0"?>\n<all xmlns:x="x">{rows}</all>'})
    table = scratch.name("XML_ROWS")
    scratch.sql(f"CREATE TABLE {table} (N INT, V VARIANT)")
    scratch.sql(
        f"COPY INTO {table} FROM (SELECT METADATA$FILE_ROW_NUMBER, $1 FROM @{stage}) "
        f"FILE_FORMAT = ({xml.FILE_FORMAT} STRIP_OUTER_ELEMENT = TRUE)"
    )
    child, names = f"GET({xml.children('V', 'T')}, 0)", "ARRAY_TO_STRING(ARRAY_SORT(OBJECT_KEYS(V)), ' ')"
    found = scratch.sql(
        f"SELECT {xml.attribute('V', 'N')} AS A, {xml.text(child)} AS T, {xml.has_children(child)} AS C, {names} AS K "
        f"FROM {table} ORDER BY N"
    )
    expected = [("01", "007", False, "$ @ @n t"), (None, "a & <b>", False, "$ @ t x:t"), (None, None, False, "$ @ t")]
    expect("the parts of three elements", [tuple(row.values()) for row in found], expected)


def _copies_are_reported(scratch: Scratch) -> None:
    paths = ["_1/eu/it's (1).csv", "_1/us/it's (1).csv"]
    source = _stage_with(scratch, "COPIES_SOURCE", {"a.csv": "1\n"})
    middle, target = (_stage_with(scratch, name, {}) for name in ("COPIES_MIDDLE", "COPIES_TARGET"))
    runner = StageRunner(scratch.connection)
    try:
        for path in paths:
            copy_renamed(runner, {"a.csv": path}, source, middle, "")
        copy_files(runner, paths, middle, target, "_2/")
    except StepFailed as error:
        raise Broken(str(error)) from None
    expect("the copies", sorted(list_files(runner, target)), [f"_2/{path}" for path in paths])


def _remove_by_pattern(scratch: Scratch) -> None:
    paths = [f"_1/{'folder/' * 12}orders_{number}.csv" for number in range(NAMES_PER_STATEMENT)]
    there, spared = [paths[0], paths[-1]], f"{paths[0]}.old"
    stage = _stage_with(scratch, "REMOVED_BY_PATTERN", dict.fromkeys([*there, spared], "1\n"))
    runner = StageRunner(scratch.connection)
    try:
        removed = remove_files(runner, paths, stage)
    except StepFailed as error:
        raise Broken(str(error)) from None
    except KeyError as error:
        raise Broken(f"the result of REMOVE has no column {error}") from None
    expect("the files that are left", list(list_files(runner, stage)), [spared])
    expect("the files that REMOVE reported", sorted(map(path_in_stage, removed)), there)


ASSUMPTIONS = (
    Assumption(
        "short-csv-record",
        "COPY gives NULL for a field past the end of a record, even where an empty field is empty text.",
        "loading CSV files that are wide or have many quotes",
        _short_record,
    ),
    Assumption(
        "blank-lines-count",
        "METADATA$FILE_ROW_NUMBER counts a blank line, even if COPY leaves it out as an error.",
        "skip= of fixed-width files, and line numbers in a load's messages",
        _blank_lines_count,
    ),
    Assumption(
        "xml-elements",
        "COPY gives XML's elements in order, with their names as keys, and text whole across comments and CDATA.",
        "loading XML",
        _xml_elements,
    ),
    Assumption(
        "copies-are-reported",
        "COPY FILES takes any file's name in a query, and reports each copy with its folders.",
        "every load, and piste replay",
        _copies_are_reported,
    ),
    Assumption(
        "remove-by-pattern",
        f"REMOVE takes a pattern of {NAMES_PER_STATEMENT:,} whole paths, removes only those, and reports each.",
        "every load, and piste replay",
        _remove_by_pattern,
    ),
)
