{{ config(incremental_strategy='microbatch', event_time='at', batch_size='year', begin=env_var('SHOP_BEGIN')) }}
select id, at, count(*) over () as in_batch, (select count(*) from {{ source('stock', 'items').render() }}) as in_all
from {{ source('stock', 'events') }}
