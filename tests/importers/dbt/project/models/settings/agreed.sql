{{ config(unique_key='id', query_tag='stock') }}
select price, id from {{ source('stock', 'prices') }}
