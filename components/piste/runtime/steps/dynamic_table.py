"""Makes a step's dynamic table, or brings it up to date, so that the steps below read no stale rows."""

from contextlib import suppress

from ...contract.descriptions import Dynamic
from ...sql.dynamic_tables import lag_seconds
from ...sql.quoting import identifier, literal, parse_name, qualified
from ..task_run import Run
from .policies import refuse_protected_sources


def refresh_dynamic(run: Run, table: Dynamic) -> None:
    """It takes the step's warehouse. One that cannot be refreshed, as after a change of its tables, is replaced."""
    refuse_protected_sources(run)
    *schema, name = parse_name(table.name)
    account, comment = run.account, f"{table.comment} {table.mark}".lstrip()
    warehouse = identifier(account.run("SELECT CURRENT_WAREHOUSE()")[0][0])
    lag = f"TARGET_LAG = {literal(f'{table.lag_seconds} seconds')}"
    with suppress(Exception):  # if making it anew fails too, that says why
        listed = account.run(f"SHOW DYNAMIC TABLES LIKE {literal(name)} IN SCHEMA {qualified(*schema)}")
        live = next((row for row in listed if row["name"] == name), None)
        if live and (live["comment"] or "").endswith(table.mark):
            settings = {
                lag: lag_seconds(live["target_lag"]) == table.lag_seconds,
                f"WAREHOUSE = {warehouse}": identifier(live["warehouse"]) == warehouse,
                f"COMMENT = {literal(comment)}": live["comment"] == comment,
            }
            for setting in (setting for setting, holds in settings.items() if not holds):
                account.run(f"ALTER DYNAMIC TABLE {table.name} SET {setting}")
            account.run(f"ALTER DYNAMIC TABLE {table.name} REFRESH")
            return
    account.run(
        f"CREATE OR REPLACE DYNAMIC TABLE {table.name} {lag} WAREHOUSE = {warehouse} "
        f"COMMENT = {literal(comment)} COPY GRANTS AS\n{table.query}"
    )
    # At its creation it may read another dynamic table as that was a lag ago.
    account.run(f"ALTER DYNAMIC TABLE {table.name} REFRESH")
