snapshots:
  - name: timed_closing
    relation: source('stock', 'items')
    config: {schema: stock, strategy: timestamp, unique_key: id, updated_at: updated, invalidate_hard_deletes: true}
  - name: timed_marking
    relation: source('stock', 'items')
    config:
      schema: stock
      strategy: timestamp
      unique_key: "id || '-' || kind"
      updated_at: updated
      hard_deletes: new_record
      dbt_valid_to_current: "to_date('9999-12-31')"
  - name: checked_marking
    relation: source('stock', 'items')
    config:
      schema: stock
      strategy: check
      unique_key: [id, kind]
      check_cols: all
      hard_deletes: new_record
      snapshot_meta_column_names: {dbt_valid_to: dbt_until, dbt_is_deleted: is_gone}
    columns:
      - name: dbt_scd_id
        data_tests: [unique, not_null]
  - name: checked_timed
    relation: source('stock', 'items')
    config:
      schema: stock
      strategy: check
      unique_key: id
      check_cols: [qty]
      updated_at: "updated::timestamp_ntz"
      hard_deletes: invalidate
      dbt_valid_to_current: "'9999-12-31'::timestamp_ntz"
