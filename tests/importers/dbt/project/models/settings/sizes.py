def model(dbt, session):
    dbt.config(materialized="table", packages=["pandas"], unit="pieces")
    session.use_schema("raw")
    sizes = dbt.ref("large_orders").to_pandas().groupby("SIZE", as_index=False).agg(ORDERS=("ID", "count"))
    return sizes.assign(unit=dbt.config.get("unit"), made=dbt.this.identifier.lower(), again=dbt.is_incremental)
