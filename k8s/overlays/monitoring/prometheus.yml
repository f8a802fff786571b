global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: mc2f
    dns_sd_configs:
      - {names: [mc2f-metrics], type: A, port: 9000}
