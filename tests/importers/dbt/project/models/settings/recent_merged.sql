{{ config(unique_key='id', incremental_predicates=["DBT_INTERNAL_DEST.updated > '2024-01-01'", 'DBT_INTERNAL_SOURCE.qty < 50']) }}
select id, kind, name, qty, updated from {{ source('stock', 'items') }}
