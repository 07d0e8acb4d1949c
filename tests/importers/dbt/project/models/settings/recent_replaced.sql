{{ config(incremental_strategy='delete+insert', unique_key="id || '-' || kind", incremental_predicates=["DBT_INTERNAL_DEST.kind = 'a'"]) }}
select id, kind, name, qty, updated from {{ source('stock', 'items') }}
