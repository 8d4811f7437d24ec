# KipperDown needs the scrape job to be named "kipper".
groups:
  - name: kipper
    rules:
      - alert: KipperDown
        expr: up{job="kipper"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Kipper does not answer, so no attack is recorded. The site itself is served as usual.
      - alert: KipperDisarmed
        expr: kipper_armed == 0
        labels: {severity: critical}
        annotations:
          summary: The verifier has stopped hand-offs. Run kipper audit, then kipper rearm.
      - alert: KipperSafetyAlert
        expr: kipper_recent_alerts > 0
        labels: {severity: warning}
        annotations:
          summary: Kipper has raised an alert within the last day. kipper status shows it.
      - alert: KipperProblem
        expr: kipper_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A fault lasts. kipper status names it, with its cure.
      - alert: KipperNoWarmDecoy
        expr: max_over_time(kipper_decoys_warm[10m]) == 0
        labels: {severity: warning}
        annotations:
          summary: No decoy has been warm for ten minutes, so attacks get the fixed answer.
      - alert: KipperHandoffsFail
        expr: sum by (instance, server) (increase(kipper_attempts_total{outcome="failed"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: Hand-offs keep breaking off. kipper incidents list --outcome failed says why.
      - alert: KipperStoreDown
        expr: kipper_store_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The store cannot be written. Make room on its disk.
      - alert: KipperLosesRecords
        expr: increase(kipper_lost_records_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Some attempts could not be stored.
      - alert: KipperOutputDown
        expr: kipper_output_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An output fails. Its events wait in the store.
      - alert: KipperOutputBehind
        expr: min_over_time(kipper_output_behind_events[15m]) > 10000
        labels: {severity: warning}
        annotations:
          summary: An output does not keep up with the events.
      - alert: KipperEventsRejected
        expr: increase(kipper_output_rejected_events_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: OpenSearch rejects events that do not fit the mapping of its index.
