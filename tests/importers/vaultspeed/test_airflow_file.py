"""Exports with no info file."""

import json

import pytest

from piste import Cron, Manual
from piste.importers import vaultspeed
from tests.importers.folders import problems_of, written
from tests.importers.vaultspeed.vault import airflow_mappings

DAG = '''
""" \\ \\ / a banner """
defaults = {"start_date": datetime.strptime("02-03-2020 23:00:00", "%d-%m-%Y %H:%M:%S")}
mappings = json.load(open(folder / "7_mappings_KIND.json"))
# schedule_interval="@daily"
flow = DAG(dag_id="SHOP_KIND", default_args=defaults, schedule_interval=SCHEDULE)
start = f"""CALL "Proc"."SET_FMC_MTD_FL_KIND_SHOP"('{{{{ dag_run.dag_id }}}}', '{{{{ dag_run.id }}}}', 'now');"""
failed = f"""CALL "Proc"."FMC_UPD_RUN_STATUS_FL_SHOP"('{{{{ dag_run.id }}}}', '0'THIRD);"""
done = f"""CALL "Proc"."FMC_UPD_RUN_STATUS_FL_SHOP"('{{{{ dag_run.id }}}}', '1'THIRD);"""
'''
OBJECTS = '''each = f"""CALL "Own"."FMC_UPD_OBJECT_STATUS_WEB_{source["name"]}"('{{{{ dag_run.id }}}}', '1');"""\n'''
BY_HAND = {
    "mend.py": 'DAG("mend", schedule="@weekly")\nsql = "CALL other.SET_FMC_MTD_FL_INCR_SHOP(1)"',
    "old.py": "print 'a DAG( of another time'",
    "settings.json": "{}",
}


def flow(kind="INCR", schedule='"@hourly"', third="", more=""):
    text = DAG.replace("KIND", kind).replace("SCHEDULE", schedule).replace("THIRD", third)
    return {f"{kind}.py": text + more, f"7_mappings_{kind}.json": json.dumps(airflow_mappings())}


def successes(found):
    return [ending.on_success for ending in found.options["endings"]]


def test_the_schedule_and_the_object_windows_come_from_the_dag(tmp_path):
    found = vaultspeed.read(written(tmp_path, flow(third=", 'N'", more=OBJECTS) | BY_HAND))
    assert found.options["trigger"] == Cron("0 * * * *")
    assert found.steps[0].sql.startswith("""CALL "Proc".SET_FMC_MTD_FL_INCR_SHOP('SHOP_INCR',""")
    assert successes(found) == [
        """CALL "Own".FMC_UPD_OBJECT_STATUS_WEB_CUSTOMER(:load_cycle_id, '1')""",
        """CALL "Own".FMC_UPD_OBJECT_STATUS_WEB_ORDER(:load_cycle_id, '1')""",
        """CALL "Proc".FMC_UPD_RUN_STATUS_FL_SHOP(:load_cycle_id, '1', 'N')""",
    ]


@pytest.mark.parametrize("third", ["", ", 'Y'"])
def test_the_status_procedure_gets_the_arguments_that_the_dag_gives_it(tmp_path, third):
    found = vaultspeed.read(written(tmp_path, flow(third=third)))
    assert successes(found) == [f"""CALL "Proc".FMC_UPD_RUN_STATUS_FL_SHOP(:load_cycle_id, '1'{third})"""]


@pytest.mark.parametrize("name", ["7_FL_DAG_SHOP_INCR_20260102_030405.py", "FL_DAG_SHOP_INCR.py"])
def test_edited_copies_of_the_dag_are_passed_over(tmp_path, name):
    files = flow()
    dag = files.pop("INCR.py")
    edited = dag.replace("SHOP_INCR", "SHOP_MINE").replace("@hourly", "@daily")
    files |= {name: dag, "7_FL_DAG_SHOP_INCR_mine.py": edited, "half_written.py": f"{dag}  oops("}
    assert vaultspeed.read(written(tmp_path, files)).options["trigger"] == Cron("0 * * * *")


def test_one_of_several_flows_is_chosen(tmp_path):
    written(tmp_path, flow() | flow("INIT", '"@once"') | BY_HAND)
    assert "'SHOP_INCR' in INCR.py, 'SHOP_INIT' in INIT.py; choose" in problems_of(vaultspeed.read, tmp_path)[0]
    options = vaultspeed.read(tmp_path, load_type="INIT").options
    assert (options["trigger"], options["once"]) == (Manual(), True)
    assert options["run_values"]["load_date"] == "'2020-03-02 23:00:00.000000'"
    assert not vaultspeed.read(tmp_path, flow="shop_incr").options["once"]


@pytest.mark.parametrize(
    ("schedule", "message"), [("often()", "INCR.py: schedule_interval: is 'often()'"), ("(", "INCR.py: is not Python")]
)
def test_a_dag_that_cannot_be_read_is_an_error(tmp_path, schedule, message):
    assert problems_of(vaultspeed.read, written(tmp_path, flow(schedule=schedule)))[0].startswith(message)
