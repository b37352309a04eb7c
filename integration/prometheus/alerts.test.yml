rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'paddock_violation_bursts_total{agent="partner"}', values: 0 0 0 1x20 }
      - { series: 'paddock_violation_bursts_total{agent="quiet"}', values: 0x23 }
      - { series: paddock_audit_failures_total, values: 0 0 0 4x20 }
      - { series: paddock_queue_depth, values: 0 9 0 3x20 }
    alert_rule_test:
      - { eval_time: 2m, alertname: PaddockViolationBurst, exp_alerts: [] }
      - eval_time: 4m
        alertname: PaddockViolationBurst
        exp_alerts:
          - exp_labels: { agent: partner, severity: warning }
            exp_annotations:
              summary: A session of agent partner may be probing its sandbox
              description: The service log names the session. See `paddockd audit show --agent partner --since 10m`.
      - { eval_time: 15m, alertname: PaddockViolationBurst, exp_alerts: [] }
      - { eval_time: 2m, alertname: PaddockAuditFailing, exp_alerts: [] }
      - eval_time: 4m
        alertname: PaddockAuditFailing
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Paddock refuses calls because it cannot write its audit log
      - { eval_time: 12m, alertname: PaddockQueueing, exp_alerts: [] }
      - eval_time: 14m
        alertname: PaddockQueueing
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Calls keep waiting for a turn; raise supervisor.maxConcurrent
