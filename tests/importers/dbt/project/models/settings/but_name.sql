{{ config(unique_key=['id', 'kind'], merge_exclude_columns=['Name'], on_schema_change='append_new_columns') }}
select * from {{ source('stock', 'items') }}
