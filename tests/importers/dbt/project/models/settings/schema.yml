sources:
  - name: stock
    schema: raw
    tables:
      - name: items
        config: {event_time: updated}
      - name: notes
      - name: prices
      - name: events
        config: {event_time: at}
models:
  - name: agreed
    config: &agreed
      contract: {enforced: true}
      grants: {select: [public]}
    columns: &columns
      - {name: id, data_type: integer, constraints: [{type: not_null}]}
      - {name: price, data_type: "number(6,1)"}
  - name: agreed_view
    config: *agreed
    columns: *columns
  - name: live_stock
    config:
      grants: {select: [public]}
