# It stands in the first stage, so that it needs no other parser.
name: kipper/events
description: Read Kipper's event file
filter: evt.Line.Labels.type == 'kipper'
onsuccess: next_stage
statics:
  - parsed: program
    value: kipper
  - parsed: message
    expression: evt.Line.Raw
