from piste.local.procedures import python
from tests.client.doctor.breakages import breaks
from tests.support.other_accounts import change_results, refuse_binds_in_calls


@breaks("time-zones-package")
def the_package_source_lacks_tzdata(monkeypatch):
    version = python._version
    monkeypatch.setattr(python, "_version", lambda name: None if name == "tzdata" else version(name))


@breaks("described-packages")
def packages_are_listed_under_another_name(monkeypatch):
    change_results(monkeypatch, "DESCRIBE PROCEDURE", lambda rows: [(f"{name}_used", value) for name, value in rows])


breaks("binds-in-procedures")(refuse_binds_in_calls)


@breaks("history-in-procedures")
def a_procedure_is_shown_no_history(monkeypatch):
    change_results(monkeypatch, "SELECT DISTINCT QUERY_TEXT", lambda rows: [])
