{{ config(unique_key='id') }}
select * from {{ source('stock', 'items') }}
