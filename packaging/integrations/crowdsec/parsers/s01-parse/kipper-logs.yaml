# Kipper marks an incident `blockable` only if its source is neither a proxy, nor the admin's own test,
# nor possibly a misled browser. No other event gets a source here.
name: kipper/blockable
description: Take the events of Kipper's whose source is safe to block
filter: evt.Parsed.program == 'kipper' && JsonExtract(evt.Parsed.message, 'kipper.blockable') == 'true'
onsuccess: next_stage
statics:
  - meta: log_type
    value: kipper
  - meta: service
    value: http
  - meta: source_ip
    expression: JsonExtract(evt.Parsed.message, 'client.ip')
  - meta: kipper_action
    expression: JsonExtract(evt.Parsed.message, 'event.action')
  - meta: kipper_severity
    expression: JsonExtract(evt.Parsed.message, 'kipper.severity')
  - meta: kipper_incident
    expression: JsonExtract(evt.Parsed.message, 'kipper.incident')
  - meta: kipper_flaw
    expression: JsonExtract(evt.Parsed.message, 'vulnerability.id')
  - target: evt.StrTime
    expression: JsonExtract(evt.Parsed.message, '@timestamp')
