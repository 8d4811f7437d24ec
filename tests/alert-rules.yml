# For `promtool test rules`. Each series is healthy, or only blips, up to minute 10, and is faulty from then on.
rule_files:
  - ../packaging/integrations/prometheus/kipper.rules.yml
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="kipper",instance="web-1"}', values: 1x10 0x20}
    alert_rule_test:
      - {alertname: KipperDown, eval_time: 7m}
      - alertname: KipperDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, instance: web-1, job: kipper}
            exp_annotations:
              summary: Kipper does not answer, so no attack is recorded. The site itself is served as usual.
  - interval: 1m
    input_series:
      - {series: 'kipper_armed{instance="web-1"}', values: 1x10 0x20}
    alert_rule_test:
      - {alertname: KipperDisarmed, eval_time: 7m}
      - alertname: KipperDisarmed
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, instance: web-1}
            exp_annotations:
              summary: The verifier has stopped hand-offs. Run kipper audit, then kipper rearm.
  - interval: 1m
    input_series:
      - {series: 'kipper_recent_alerts{instance="web-1"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: KipperSafetyAlert, eval_time: 7m}
      - alertname: KipperSafetyAlert
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web-1}
            exp_annotations:
              summary: Kipper has raised an alert within the last day. kipper status shows it.
  - interval: 1m
    input_series:
      - {series: 'kipper_problems{instance="web-1"}', values: 0x4 1 0x4 1x20}
    alert_rule_test:
      - {alertname: KipperProblem, eval_time: 7m}
      - alertname: KipperProblem
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web-1}
            exp_annotations:
              summary: A fault lasts. kipper status names it, with its cure.
  - interval: 1m
    input_series:
      - {series: 'kipper_decoys_warm{instance="web-1",server="nginx"}', values: 4x4 0x2 4x2 0x20}
    alert_rule_test:
      - {alertname: KipperNoWarmDecoy, eval_time: 7m}
      - alertname: KipperNoWarmDecoy
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web-1, server: nginx}
            exp_annotations:
              summary: No decoy has been warm for ten minutes, so attacks get the fixed answer.
  - interval: 1m
    input_series:
      - {series: 'kipper_attempts_total{instance="web-1",server="nginx",outcome="failed"}', values: 0x4 1x5 2+1x20}
    alert_rule_test:
      - {alertname: KipperHandoffsFail, eval_time: 7m}
      - alertname: KipperHandoffsFail
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web-1, server: nginx}
            exp_annotations:
              summary: Hand-offs keep breaking off. kipper incidents list --outcome failed says why.
  - interval: 1m
    input_series:
      - {series: 'kipper_store_up{instance="web-1"}', values: 1x4 0 1x4 0x20}
    alert_rule_test:
      - {alertname: KipperStoreDown, eval_time: 7m}
      - alertname: KipperStoreDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, instance: web-1}
            exp_annotations:
              summary: The store cannot be written. Make room on its disk.
  - interval: 1m
    input_series:
      - {series: 'kipper_lost_records_total{instance="web-1"}', values: 3x10 4+1x20}
    alert_rule_test:
      - {alertname: KipperLosesRecords, eval_time: 7m}
      - alertname: KipperLosesRecords
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web-1}
            exp_annotations:
              summary: Some attempts could not be stored.
  - interval: 1m
    input_series:
      - {series: 'kipper_output_up{instance="web-1",output="syslog"}', values: 1x4 0x2 1x2 0x20}
    alert_rule_test:
      - {alertname: KipperOutputDown, eval_time: 7m}
      - alertname: KipperOutputDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web-1, output: syslog}
            exp_annotations:
              summary: An output fails. Its events wait in the store.
  - interval: 1m
    input_series:
      - {series: 'kipper_output_behind_events{instance="web-1",output="syslog"}', values: 0x4 50000x2 0x2 50000x20}
    alert_rule_test:
      - {alertname: KipperOutputBehind, eval_time: 7m}
      - alertname: KipperOutputBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web-1, output: syslog}
            exp_annotations:
              summary: An output does not keep up with the events.
  - interval: 1m
    input_series:
      - {series: 'kipper_output_rejected_events_total{instance="web-1",output="opensearch"}', values: 0x10 1+1x20}
    alert_rule_test:
      - {alertname: KipperEventsRejected, eval_time: 7m}
      - alertname: KipperEventsRejected
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: web-1, output: opensearch}
            exp_annotations:
              summary: OpenSearch rejects events that do not fit the mapping of its index.
