filenames:
  - /var/log/kipper/events.jsonl
labels:
  type: kipper
