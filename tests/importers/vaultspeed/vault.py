"""A small data vault: two hubs, a link and a satellite, loaded by SQL and JavaScript procedures."""

import json
import zipfile

TABLES = {
    "shop.customer": "code string, city string",
    "shop.orders": "id int, customer string, total string",
    "stg.customer": "hk string, code string, city string",
    "stg.orders": "hk string, id int, customer_hk string, total int",
    "dv.hub_customer": "hk string, code string, cycle int",
    "dv.hub_order": "hk string, id int, cycle int",
    "dv.lnk_order_customer": "order_hk string, customer_hk string, cycle int",
    "dv.sat_customer": "hk string, city string, load_date timestamp_ntz, cycle int",
    "fmc.cycle": "id int, load_date timestamp_ntz",
    "fmc.starts": "flow string, id int, load_date timestamp_ntz",
    "fmc.statuses": "id int, subject string, flag string",
}
# Each mapping's parents, source objects and statement.
MAPPINGS = {
    "STG_CUSTOMER": ("", "CUSTOMER", "insert overwrite into stg.customer select md5(code), * from shop.customer"),
    "STG_ORDER": (
        "",
        "ORDER",
        "insert overwrite into stg.orders select md5(id::string), id, md5(customer), total::int from shop.orders",
    ),
    "HUB_CUSTOMER": (
        "STG_CUSTOMER",
        "CUSTOMER",
        "insert into dv.hub_customer select hk, code, c.id from stg.customer, fmc.cycle c "
        "where hk not in (select hk from dv.hub_customer)",
    ),
    "sat_customer": (
        "STG_CUSTOMER",
        "CUSTOMER",
        "insert into dv.sat_customer select hk, city, load_date, id from (select hk, city from stg.customer except "
        "select hk, city from dv.sat_customer qualify row_number() over (partition by hk order by load_date desc) = 1"
        "), fmc.cycle",
    ),
    "HUB_ORDER": (
        "STG_ORDER",
        "ORDER",
        "merge into dv.hub_order h using (select hk, o.id, c.id as cycle from stg.orders o, fmc.cycle c) s "
        "on h.hk = s.hk when not matched then insert values (s.hk, s.id, s.cycle)",
    ),
    "Lnk_Order_Customer": (
        "STG_ORDER HUB_CUSTOMER",
        "ORDER",
        "insert into dv.lnk_order_customer select hk, customer_hk, c.id from stg.orders, fmc.cycle c "
        "where hk not in (select order_hk from dv.lnk_order_customer)",
    ),
}
START = """
    const cycle = `'${P_CYCLE}'::integer, TO_TIMESTAMP('${P_DATE}', 'YYYY-MM-DD HH24:MI:SS.FF6')`;
    snowflake.createStatement({sqlText: `insert into fmc.starts select '${P_FLOW}', ${cycle};`}).execute();
    snowflake.execute({sqlText: "truncate table fmc.cycle;"});
    snowflake.execute({sqlText: `insert into fmc.cycle select ${cycle}`});
    return "Done.";
"""


def procedure(name, body, arguments="", language="sql"):
    body = f"begin {body}; return 'Done.'; end" if language == "sql" else body
    return f'create or replace procedure "Proc"."{name}"({arguments}) returns varchar language {language} as $${body}$$'


def status_procedure(name, subject="run", more=""):
    noted = f"insert into fmc.statuses select :p_cycle, '{subject}'{' || :p_all' * bool(more)}, :p_flag"
    return procedure(name, noted, f"p_cycle varchar, p_flag varchar{more}")


def start_procedure(name):
    return procedure(name, START, "p_flow varchar2, p_cycle varchar2, p_date varchar2", "javascript")


def create_vault(sql):
    for schema in ("shop", "stg", "dv", "fmc", '"Proc"'):
        sql(f"create schema {schema}")
    for table, columns in TABLES.items():
        sql(f"create table {table} ({columns})")
    for name, (_, _, statement) in MAPPINGS.items():
        in_javascript = procedure(name, f"snowflake.execute({{sqlText: `{statement}`}}); return '';", "", "javascript")
        sql(in_javascript if "HUB" in name or "STG_O" in name else procedure(name, statement))
    for load_type in ("INIT", "INCR"):
        sql(start_procedure(f"SET_FMC_MTD_FL_{load_type}_SHOP"))
    sql(status_procedure("FMC_UPD_RUN_STATUS_FL_SHOP"))


def airflow_mappings(only=MAPPINGS):
    return {
        name: {
            "dependencies": [parent for parent in parents.split() if parent in only] or ["fmc_mtd"],
            "src_objects": [{"src_object_name": source}],
            "map_schema": '"Proc"',
            "input": [],
            "map_type": "sql_mapping",
        }
        for name, (parents, source, _) in MAPPINGS.items()
        if name in only
    }


def export_files(load_type="INCR", only=MAPPINGS, **info):
    flow = f"SHOP_{load_type}"
    info = {"dag_name": flow, "load_type": load_type, "map_mtd_file_name": f"7_mappings_{flow}.json"} | info
    return {
        f"7_FMC_info_{flow}.json": " \\ \\ / / a banner\nDV_NAME: shop {1}\n\n" + json.dumps(info, indent=1),
        f"7_mappings_{flow}.json": json.dumps(airflow_mappings(only), indent=1),
        f"{flow}.py": f'DAG(dag_id="{flow}")\nsql=f"""CALL "Proc"."SET_FMC_MTD_FL_{load_type}_SHOP"(1);"""\n',
        "status.sql": status_procedure("FMC_UPD_RUN_STATUS_FL_SHOP"),
    }


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path
