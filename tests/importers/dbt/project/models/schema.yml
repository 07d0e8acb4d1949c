sources:
  - name: raw
    tables:
      - name: customers
        columns:
          - name: id
            data_tests: [not_null]
      - name: orders
seeds:
  - name: countries
    columns:
      - {name: code, description: Two letters}
models:
  - name: stg_orders
    description: As they come
    columns:
      - name: id
        description: From the till
        data_tests: [unique]
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [open, paid]}
              config: {severity: warn}
  - name: orders
    columns:
      - name: customer_id
        data_tests:
          - relationships:
              arguments: {to: "ref('customers')", field: id}
          - not_null:
              config: {where: "status = 'paid'"}
  - name: customers
    description: One row's worth $1
    columns:
      - {name: gone, description: No longer selected}
      - name: email
        description: In lower case
        data_tests:
          - unique
          - not_null:
              config: {error_if: "> 2"}
  - name: paid_orders
    columns:
      - name: total
        data_tests: [positive]
  - name: retired
    columns:
      - name: id
        data_tests: [unique]
