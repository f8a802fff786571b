# Series have the label `model` when the server runs with --config. The rules work with and without it.
groups:
  - name: mc2f
    rules:
      # An attack, or traffic that has drifted from the calibration texts. A few flags among a few texts mean nothing.
      # A model without a fitted detector has no calibrated share, so the alert fires from 5% of its texts on.
      - alert: Mc2fFlagRateHigh
        expr: |
          sum by (model) (rate(mc2f_flagged_texts_total[15m])) / sum by (model) (rate(mc2f_texts_total[15m]))
            > 2 * (max by (model) (mc2f_calibrated_fpr) > 0 or max by (model) (mc2f_calibrated_fpr) + 0.025)
          and sum by (model) (increase(mc2f_flagged_texts_total[15m])) >= 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than twice the calibrated share of texts is being flagged.
      - alert: Mc2fErrors
        expr: |
          sum by (model) (rate(mc2f_requests_total{status=~"5.."}[5m]))
            / sum by (model) (rate(mc2f_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 1% of requests fail with a server error.
      - alert: Mc2fSaturated
        expr: |
          sum by (model) (rate(mc2f_requests_total{status="429"}[5m]))
            / sum by (model) (rate(mc2f_requests_total[5m])) > 0.01
          or max by (model) (avg_over_time(mc2f_queue_tokens[5m]) / mc2f_queue_capacity_tokens) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The queue is half full, or requests are being refused.
      - alert: Mc2fDown
        expr: absent(mc2f_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready.
      - alert: Mc2fModelDown
        expr: mc2f_model_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A model's worker has died or hangs on {{ $labels.instance }}.
      - alert: Mc2fReloadFailed
        expr: mc2f_reload_failing == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.part }} could not be reloaded: {{ $labels.cause }}"
      - alert: Mc2fAuditRecordsLost
        expr: increase(mc2f_audit_lost_records_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The audit file cannot be written on {{ $labels.instance }}; the log line audit_failed says why.
      - alert: Mc2fMixedBundles
        expr: count by (model) (count by (model, fingerprint) (mc2f_bundle_info)) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Replicas have served different bundles for half an hour.
      - alert: Mc2fWave
        expr: sum by (model) (increase(mc2f_flags_total{reason="wave"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Several authors are sending near-copies of one text, which are being held.
      - alert: Mc2fProbing
        expr: sum by (model) (increase(mc2f_flags_total{reason="probing"}[10m])) >= 20
        labels: {severity: info}
        annotations:
          summary: Somebody is trying many versions of a blocked text.
      - alert: Mc2fHistoryFailing
        expr: avg_over_time(mc2f_history_failing[5m]) > 0.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot share its history, and holds only what it sees itself."
      - alert: Mc2fScreenStopped
        expr: mc2f_screen_stopped == 1
        labels: {severity: warning}
        annotations:
          summary: The screen missed its bound on {{ $labels.instance }}, where every text now goes to full depth.
