name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
on-run-start:
  - "create table if not exists {{ target.database }}.raw.log (entry string)"
on-run-end:
  - "insert into {{ target.database }}.raw.log values ('end')"
models:
  shop:
    settings:
      +schema: stock
      +materialized: incremental
      agreed: {+on_schema_change: append_new_columns}
      agreed_view: {+materialized: view}
    customers:
      +persist_docs: {relation: true, columns: true}
    stg_orders:
      +persist_docs: {relation: true, columns: true}
    daily:
      +cluster_by: "day, coalesce(status, '')"
      +transient: true
      +query_tag: nightly
seeds:
  shop:
    countries:
      +transient: true
      +persist_docs: {columns: true}
      +column_types: {dial: varchar(4)}
    many:
      +schema: stock
      +column_types: {code: varchar(3)}
