# Example alerts for Paddock. Name this file under rule_files in prometheus.yml.
groups:
  - name: paddock
    rules:
      - alert: PaddockViolationBurst
        expr: increase(paddock_violation_bursts_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A session of agent {{ $labels.agent }} may be probing its sandbox
          description: The service log names the session. See `paddockd audit show --agent {{ $labels.agent }} --since 10m`.

      - alert: PaddockAuditFailing
        expr: increase(paddock_audit_failures_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: Paddock refuses calls because it cannot write its audit log

      - alert: PaddockQueueing
        expr: paddock_queue_depth > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Calls keep waiting for a turn; raise supervisor.maxConcurrent
