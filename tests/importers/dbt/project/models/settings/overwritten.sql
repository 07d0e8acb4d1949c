{{ config(incremental_strategy='insert_overwrite', overwrite_columns=['id', 'qty']) }}
select id, kind, name, qty, updated from {{ source('stock', 'items') }}
