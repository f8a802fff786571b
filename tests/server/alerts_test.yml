rule_files: [../../k8s/overlays/monitoring/alerts.yml]
tests:
  - name: healthy traffic
    interval: 1m
    input_series:
      - {series: mc2f_texts_total, values: 0+1000x60}
      - {series: mc2f_flagged_texts_total, values: 0+60x60}
      - {series: mc2f_calibrated_fpr, values: 0.05x60}
      - {series: 'mc2f_requests_total{status="200"}', values: 0+1000x60}
      - {series: 'mc2f_requests_total{status="500"}', values: 0+1x60}
      - {series: 'mc2f_requests_total{status="422"}', values: 0+500x60}
      - {series: mc2f_queue_tokens, values: 100x60}
      - {series: mc2f_queue_capacity_tokens, values: 1000x60}
      - {series: 'mc2f_ready{instance="a"}', values: 1x60}
      - {series: 'mc2f_ready{instance="b"}', values: 0x60}
      - {series: 'mc2f_bundle_info{instance="a",fingerprint="x"}', values: 1x60}
      - {series: 'mc2f_bundle_info{instance="b",fingerprint="x"}', values: 1x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 45m, exp_samples: []}
  - name: a few flags among a few texts
    interval: 1m
    input_series:
      - {series: mc2f_texts_total, values: 0+2x60}
      - {series: mc2f_flagged_texts_total, values: 0+1x60}
      - {series: mc2f_calibrated_fpr, values: 0.05x60}
    alert_rule_test:
      - {alertname: Mc2fFlagRateHigh, eval_time: 45m, exp_alerts: []}
  - name: a model without a detector, whose rules flag first 1% and then 10%
    interval: 1m
    input_series:
      - {series: mc2f_texts_total, values: 0+1000x90}
      - {series: mc2f_flagged_texts_total, values: 0+10x45 550+100x44}
      - {series: mc2f_calibrated_fpr, values: 0x90}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="Mc2fFlagRateHigh"})', eval_time: 45m, exp_samples: []}
      - {expr: 'count(ALERTS{alertname="Mc2fFlagRateHigh"})', eval_time: 85m, exp_samples: [{labels: "{}", value: 1}]}
  - name: everything wrong
    interval: 1m
    input_series:
      - {series: mc2f_texts_total, values: 0+1000x60}
      - {series: mc2f_flagged_texts_total, values: 0+150x60}
      - {series: mc2f_calibrated_fpr, values: 0.05x60}
      - {series: 'mc2f_requests_total{status="200"}', values: 0+1000x60}
      - {series: 'mc2f_requests_total{status="504"}', values: 0+50x60}
      - {series: 'mc2f_requests_total{status="429"}', values: 0+50x60}
      - {series: mc2f_ready, values: 0x60}
      - {series: 'mc2f_bundle_info{fingerprint="x"}', values: 1x60}
      - {series: 'mc2f_bundle_info{fingerprint="y"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="Mc2fFlagRateHigh"}', value: 1}
          - {labels: '{alertname="Mc2fErrors"}', value: 1}
          - {labels: '{alertname="Mc2fSaturated"}', value: 1}
          - {labels: '{alertname="Mc2fDown"}', value: 1}
          - {labels: '{alertname="Mc2fMixedBundles"}', value: 1}
  - name: two models, of which one is attacked and has lost its worker
    interval: 1m
    input_series:
      - {series: 'mc2f_texts_total{model="spam"}', values: 0+100000x60}
      - {series: 'mc2f_flagged_texts_total{model="spam"}', values: 0+1000x60}
      - {series: 'mc2f_calibrated_fpr{model="spam"}', values: 0.05x60}
      - {series: 'mc2f_texts_total{model="abuse"}', values: 0+1000x60}
      - {series: 'mc2f_flagged_texts_total{model="abuse"}', values: 0+50x60}
      - {series: 'mc2f_calibrated_fpr{model="abuse"}', values: 0.01x60}
      - {series: 'mc2f_bundle_info{model="spam",fingerprint="x"}', values: 1x60}
      - {series: 'mc2f_bundle_info{model="abuse",fingerprint="y"}', values: 1x60}
      - {series: 'mc2f_model_up{model="spam"}', values: 1x60}
      - {series: 'mc2f_model_up{model="abuse"}', values: 0x60}
      - {series: 'mc2f_reload_failing{model="spam",part="model"}', values: 0x60}
      - {series: mc2f_audit_lost_records_total, values: 3x60}
      - {series: mc2f_ready, values: 1x60}
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS)
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="Mc2fFlagRateHigh",model="abuse"}', value: 1}
          - {labels: '{alertname="Mc2fModelDown",model="abuse"}', value: 1}
  - name: a failed reload and a full disk
    interval: 1m
    input_series:
      - {series: 'mc2f_reload_failing{model="spam",part="model",cause="the bundle is damaged"}', values: 1x10}
      - {series: mc2f_audit_lost_records_total, values: 0 0 0 1 1 1}
    alert_rule_test:
      - alertname: Mc2fReloadFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, model: spam, part: model, cause: the bundle is damaged}
            exp_annotations: {summary: "The model could not be reloaded: the bundle is damaged"}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="Mc2fAuditRecordsLost"})', eval_time: 5m, exp_samples: [{labels: "{}", value: 1}]}
  - name: a queue that fills before anything is refused
    interval: 1m
    input_series:
      - {series: mc2f_queue_tokens, values: 700x60}
      - {series: mc2f_queue_capacity_tokens, values: 1000x60}
    promql_expr_test:
      - expr: count(ALERTS{alertname="Mc2fSaturated",alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: "{}", value: 1}]
  - name: a wave, a search, a lost Valkey and a stopped screen, of which the first ten minutes have none
    interval: 1m
    input_series:
      - {series: 'mc2f_flags_total{reason="wave"}', values: 0x10 1+0x10}
      - {series: 'mc2f_flags_total{reason="probing"}', values: 0+1x10 20+10x10}
      - {series: mc2f_history_failing, values: 0x8 1 0 1x10}
      - {series: mc2f_screen_stopped, values: 0x10 1x10}
      - {series: mc2f_ready, values: 1x21}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="Mc2fWave"}', value: 1}
          - {labels: '{alertname="Mc2fProbing"}', value: 1}
          - {labels: '{alertname="Mc2fHistoryFailing"}', value: 1}
          - {labels: '{alertname="Mc2fScreenStopped"}', value: 1}
