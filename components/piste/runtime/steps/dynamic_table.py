"""Makes a step's dynamic table, or brings it up to date, so that the steps below read no stale rows."""

from contextlib import suppress

from ...contract.descriptions import Dynamic
from ...sql.dynamic_tables import lag_seconds
from ...sql.quoting import identifier, literal, parse_name, qualified
from ...sql.tables import TableProperties
from ..task_run import Run
from .grants import give_grants
from .policies import refuse_protected_sources


def refresh_dynamic(run: Run, table: Dynamic, properties: TableProperties) -> list[str]:
    """Makes or refreshes a dynamic table.

    It takes the step's warehouse. One that cannot be refreshed, as after a change of its tables, is replaced.
    Returns warnings.
    """
    refuse_protected_sources(run)
    *schema, name = parse_name(table.name)
    account, altering = run.account, f"ALTER DYNAMIC TABLE {table.name}"
    warehouse = identifier(account.run("SELECT CURRENT_WAREHOUSE()")[0][0])
    lag = f"TARGET_LAG = {literal(f'{table.lag_seconds} seconds')}"
    with suppress(Exception):  # if making it anew fails too, that says why
        listed = account.run(f"SHOW DYNAMIC TABLES LIKE {literal(name)} IN SCHEMA {qualified(*schema)}")
        live = next((row for row in listed if row["name"] == name), None)
        if live and (live["comment"] or "").endswith(table.mark):
            if lag_seconds(live["target_lag"]) != table.lag_seconds:
                account.run(f"{altering} SET {lag}")
            if identifier(live["warehouse"]) != warehouse:
                account.run(f"{altering} SET WAREHOUSE = {warehouse}")
            account.run(f"{altering} REFRESH")
            return []
    comment = properties.marked(table.owner if properties.grants else table.mark).comment
    clauses = [lag, f"WAREHOUSE = {warehouse}", f"COMMENT = {literal(comment)}", "COPY GRANTS"]
    clauses += properties.protection()
    account.run(f"CREATE OR REPLACE DYNAMIC TABLE {table.name} {' '.join(clauses)} AS\n{table.query}")
    warnings = []
    if properties.grants:
        warnings = give_grants(run, "DYNAMIC TABLE", table.name, properties.grants)
        account.run(f"{altering} SET COMMENT = {literal(properties.marked(table.mark).comment)}")
    # At its creation it may read another dynamic table as that was a lag ago.
    account.run(f"{altering} REFRESH")
    return warnings
