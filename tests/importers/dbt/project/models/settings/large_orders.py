from snowflake.snowpark.functions import udf
from snowflake.snowpark.types import FloatType, StringType


def model(dbt, session):
    dbt.config(materialized="incremental", unique_key="id")
    size = udf(lambda total: "large" if total > 10 else "small", return_type=StringType(), input_types=[FloatType()])
    orders = dbt.source("raw", "orders")
    if dbt.is_incremental:
        orders = orders.filter(f"updated > (select max(updated) from {dbt.this})")
    return orders.select("id", "total", "updated", size("total").alias("size"))
