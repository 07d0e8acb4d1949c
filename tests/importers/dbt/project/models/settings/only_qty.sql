{{ config(unique_key='id', merge_update_columns=['qty', 'updated']) }}
select id, kind, name, qty, updated from {{ source('stock', 'items') }}
