# A small Prometheus and Grafana beside the server. docker-compose.yml mounts the same configuration files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, prometheus.yaml, grafana.yaml]
configMapGenerator:
  - name: mc2f-prometheus
    files: [prometheus.yml, alerts.yml]
  - name: mc2f-grafana
    files: [grafana-datasource.yml, grafana-dashboards.yml, dashboard.json]
