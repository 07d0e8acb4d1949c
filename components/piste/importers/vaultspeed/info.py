"""A flow's info file: which flow it is, when it runs, and where its mappings are."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from piste.declare.pipelines.triggers import Cron, Every, Manual
from piste.importers.files import read_json
from piste.importers.problems import Problems
from piste.importers.vaultspeed.airflow import flow_files, flow_settings
from piste.importers.vaultspeed.export import File, record
from piste.wording import nearest

INIT, INCR = "INIT", "INCR"

_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AMOUNT = r"(?:weeks|days|hours|minutes|seconds) ?= ?\d{1,6}"
_FLAGS = {"true": True, "y": True, "false": False, "n": False, "": False}
_READ = ("dag_name", "schedule_interval", "load_type", "object_based_window", "map_mtd_file_name", "start_date")


@dataclass(frozen=True)
class Info:
    """What a flow's info file says, or else its Airflow file. Without a file, nothing is known."""

    file: File | None = None
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def path(self) -> str:
        return self.file.path if self.file else ""

    @property
    def is_dag(self) -> bool:
        return self.path.lower().endswith(".py")

    def text(self, key: str) -> str:
        return "" if self.values.get(key) is None else str(self.values[key]).strip()

    def flag(self, key: str) -> bool:
        if (text := self.text(key).lower()) not in _FLAGS:
            raise ValueError(f"is {self.values[key]!r:.60}; write true or false")
        return _FLAGS[text]

    def warnings(self, ignore: Iterable[str]) -> list[str]:
        """Every export has a concurrency, and no result depends on it, so it is no error."""
        if not self.text("concurrency") or any(entry.lower().endswith("concurrency") for entry in ignore):
            return []
        return [f"{self.path}: concurrency: the warehouse limits that here; to hide this, pass ignore=['concurrency']"]

    def start_date(self) -> datetime | None:
        try:
            return datetime.fromisoformat(text) if (text := self.text("start_date")) else None
        except ValueError:
            raise ValueError(f"is {text!r:.60}; write it as 2026-01-31T22:00:00, or pass load_date=") from None


def choose_flow(files: list[File], flow: str | None, load_type: str | None, problems: Problems) -> Info:
    """Picks the flow to import, since a folder may hold all of a vault's flows."""
    infos = []
    for file in files:
        if "fmc_info" in file.name and file.name.endswith(".json"):
            with problems.at(file.path):
                infos.append(Info(file, record(read_json(_without_banner(file.text()).encode()))))
    if not infos:
        for file in flow_files(files):
            with problems.at(file.path):
                infos.append(Info(file, flow_settings(file.text())))
    problems.check()
    chosen = infos
    if len(infos) > 1 and flow:
        chosen = [info for info in infos if info.text("dag_name").upper() == flow.upper()]
    elif len(infos) > 1 and load_type:
        chosen = [info for info in infos if info.text("load_type").upper() == load_type]
    if len(infos) > 1 and len(chosen) != 1:
        listed = ", ".join(f"{info.text('dag_name')!r} in {info.path}" for info in chosen or infos)
        fix = "keep one of those files" if flow and chosen else "choose one with flow="
        problems.add("", "", f"there are several flows: {listed}; {fix}")
        problems.check()
    if chosen and not chosen[0].is_dag:
        _check(chosen[0], problems)
    return chosen[0] if chosen else Info()


def mappings_file(files: list[File], info: Info, problems: Problems) -> File:
    """VaultSpeed's own deploy renames the file to its base name."""
    if info.file and (wanted := info.text("map_mtd_file_name")):
        for name in (wanted, info.text("map_mtd_base_file_name")):
            if found := [file for file in files if file.name == re.split(r"[/\\]", name)[-1].lower()]:
                return next((file for file in found if file.folder == info.file.folder), found[0])
        problems.add(info.path, "map_mtd_file_name", f"names {wanted!r}, which is not in the export; add that file")
        problems.check()
    documents = [file for file in files if file.name.endswith(".json") and "fmc_info" not in file.name]
    found = [file for file in documents if "mappings" in file.name] or documents
    if len(found) != 1:
        listed = ", ".join(file.path for file in found[:10]) or "there is none"
        problems.add("", "", f"no *FMC_info*.json names the mappings file ({listed}); add one, or pass that file")
        problems.check()
    return found[0]


def load_type_of(text: str) -> str:
    if text.upper() not in (INIT, INCR):
        raise ValueError(f"is {text!r:.60}; use {INIT} or {INCR}")
    return text.upper()


def trigger_of(schedule: str, zone: str) -> Manual | Cron | Every:
    """The text is what the vendor's flow hands to Airflow or to a task, at times with its own quotes."""
    text = " ".join(schedule.strip("\"' ").split())
    lower = text.lower()
    if lower in ("", "none", "null", "@once"):
        return Manual()
    if lower in _PRESETS:
        return Cron(_PRESETS[lower], zone)
    if lower.startswith("using cron "):
        return Cron(*text[len("using cron ") :].rsplit(" ", 1))
    if interval := re.fullmatch(r"(\d{1,6}) ?(s|m|h|(?:second|minute|hour|day)s?)", lower):
        return Every(timedelta(**{_UNITS[interval[2][0]]: int(interval[1])}))
    if re.fullmatch(rf"(?:datetime\.)?timedelta\({_AMOUNT}(?: ?, ?{_AMOUNT})*\)", lower):
        return Every(timedelta(**{unit: int(count) for unit, count in re.findall(r"([a-z]+) ?= ?(\d+)", lower)}))
    if len(text.split()) == 5:
        return Cron(text, zone)
    raise ValueError(f"is {text!r:.60}; write five cron fields, @hourly or '30 MINUTES', or pass trigger=")


def _without_banner(text: str) -> str:
    """Blank lines stand in for it, so that an error names the file's own line."""
    opening = re.search(r'\{\s*"', text)
    return "\n" * text.count("\n", 0, opening.start()) + text[opening.start() :] if opening else text


def _check(info: Info, problems: Problems) -> None:
    if (target := info.text("dv_database_type")).upper() not in ("", "SNOWFLAKE"):
        problems.unsupported(info.path, "dv_database_type", f"is {target!r}; generate the vault for Snowflake")
    if info.text("has_procedures").lower() == "false":
        problems.unsupported(info.path, "has_procedures", "is false; generate the mappings as procedures")
    # Most keys only describe the export, and differ by release. One that is nearly a missing setting is a slip.
    missing = [key for key in _READ if key not in info.values]
    for key in info.values.keys() - _READ:
        if hint := nearest(key, missing, cutoff=0.88):
            problems.unsupported(info.path, key, f"is not a setting that Piste knows{hint}")
