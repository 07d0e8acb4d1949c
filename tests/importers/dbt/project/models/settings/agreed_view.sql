select id, price from {{ source('stock', 'prices') }}
