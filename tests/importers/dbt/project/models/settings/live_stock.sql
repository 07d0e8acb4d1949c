{{ config(materialized='dynamic_table', target_lag='1 day', snowflake_warehouse='LOCAL_WH') }}
select kind, sum(qty) as qty from {{ source('stock', 'items') }} group by kind
