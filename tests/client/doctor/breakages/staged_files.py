import pyarrow.compute

from piste.local.core.variants.xml_parsing import XmlReader
from piste.local.files import staged_files, staged_rows
from piste.local.files.locations import Location
from tests.client.doctor.breakages import breaks
from tests.support.other_accounts import change_results


@breaks("short-csv-record")
def a_missing_field_is_empty_text(monkeypatch):
    scan = staged_rows.scan

    def padded(*arguments):
        found = scan(*arguments)
        for place, name in enumerate(found.rows.column_names):
            if name.startswith("$"):
                found.rows = found.rows.set_column(place, name, pyarrow.compute.fill_null(found.rows[name], ""))
        return found

    monkeypatch.setattr(staged_rows, "scan", padded)


@breaks("xml-elements")
def text_becomes_a_number_all_the_same(monkeypatch):
    value = XmlReader._value
    monkeypatch.setattr(XmlReader, "_value", lambda self, text: value(self, text.lstrip("0")))


@breaks("copies-are-reported")
def only_last_names_are_reported(monkeypatch):
    change_results(monkeypatch, "COPY FILES", lambda rows: [(file.rpartition("/")[2],) for (file,) in rows])


@breaks("copies-are-reported")
def a_copy_lands_elsewhere_than_reported(monkeypatch):
    monkeypatch.setattr(staged_files, "check_key", lambda key: key.removeprefix("_2/"))


def _with_pattern(monkeypatch, change):
    select = Location.select

    def changed(self, options):
        return select(self, options | {"PATTERN": change(options["PATTERN"])} if "PATTERN" in options else options)

    monkeypatch.setattr(Location, "select", changed)


@breaks("remove-by-pattern")
def a_long_pattern_matches_nothing(monkeypatch):
    _with_pattern(monkeypatch, lambda pattern: pattern if len(pattern) < 16_384 else "nothing")


@breaks("remove-by-pattern")
def a_pattern_need_not_reach_the_end(monkeypatch):
    _with_pattern(monkeypatch, lambda pattern: f"{pattern}.*")


@breaks("remove-by-pattern")
def nothing_is_reported(monkeypatch):
    change_results(monkeypatch, "REMOVE", lambda rows: [])
