# Alert rules for the metrics of `acklake serve`, or of metrics.file. List this file under rule_files.
# A pipeline that is dead cannot say so itself, so the first two matter most.
groups:
  - name: acklake
    rules:
      - alert: AcklakePipelineStopped
        expr: time() - acklake_last_success_timestamp_seconds > 30 * 60
        labels: {severity: critical}
        annotations:
          summary: "acklake has not finished a run for {{ $value | humanizeDuration }}"
          description: New damage goes unnoticed. Look at its log, and run `acklake doctor`.

      - alert: AcklakeMetricsAbsent
        expr: absent(acklake_last_success_timestamp_seconds)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no metrics from acklake
          description: No run has ended well, acklake is down, or it is not being scraped.

      - alert: AcklakeWatcherStopped
        expr: time() - acklake_last_look_timestamp_seconds > 20 * 60
        labels: {severity: critical}
        annotations:
          summary: "No look at {{ $labels.cluster }} has been judged for {{ $value | humanizeDuration }}"
          description: A power cut cannot be proven now. Check that the watcher runs, and reaches the servers.

      - alert: AcklakeClusterUnknown
        expr: max without (cause) (acklake_cluster_unknown) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The state of {{ $labels.cluster }} is not known"
          description: Its captures are stale, no server answers, or a check crashed. `acklake status` says which.

      - alert: AcklakeLakeUnknown
        expr: acklake_unknown == 1 unless ignoring (cluster, cause) acklake_cluster_unknown == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Something that concerns the whole lake is not known
          description: No cluster has been judged, or a check crashed. `acklake status` says which.

      - alert: AcklakeAlertsUndelivered
        expr: acklake_undelivered_alerts > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: acklake cannot deliver its own alerts
          description: "`acklake sql 'FROM deliveries WHERE delivered_at IS NULL'` shows why."

      # Leave these two out if acklake's own alerts already page you.
      - alert: AcklakeIncident
        expr: acklake_incident{level="critical"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.rule }} in {{ $labels.cluster }} {{ $labels.account }} {{ $labels.stream }}"
          description: "`acklake explain {{ $labels.incident_id }}` shows the evidence and the repair."

      - alert: AcklakeClusterCritical
        expr: acklake_cluster_verdict{level="critical"} == 1 unless on (cluster) acklake_incident{level="critical"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }} is critical, and no incident's series says why"
          description: "One of your own suites may be failing. `acklake status` says what is wrong."
