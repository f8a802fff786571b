# docker compose up                                    the server, on a CPU
# docker compose --profile monitoring up               with Prometheus and Grafana
# docker compose --profile gpu up mc2f-gpu             the server on a GPU, at port 8001
# docker compose --profile models up mc2f-models       two models that reload when their files change, at port 8002
# docker compose --profile replicas up mc2f-replicas   two replicas that share their history, at ports 8003 and 8004
x-server: &server
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:mode=1777"]
  stop_grace_period: 75s
  environment: &environment # one without a value is passed on from your shell
    MC2F_BUNDLE: ${MC2F_BUNDLE:-/opt/bundle}
    MC2F_METRICS_PORT: "9000" # not published: only the other containers reach it
    MC2F_API_KEY:
    MC2F_REQUIRE_KEY: "false" # every port below is published on 127.0.0.1 alone; remove this if you widen one
    MC2F_ON_FLAG:
    MC2F_PROTECT:
    MC2F_EXPOSE:
  # To serve ./bundles/NAME, set MC2F_BUNDLE=/bundles/NAME. Docker must not create the folder, or root would own it.
  volumes:
    - &bundles {type: bind, source: ./bundles, target: /bundles, read_only: true, bind: {create_host_path: false}}
    - &cache cache:/tmp/mc2f # so that a restart does not build the ONNX graph and the word lists again
  networks:
    default:
      aliases: [mc2f-metrics]

services:
  mc2f:
    <<: *server
    image: mc2f:cpu
    build: {context: ., target: cpu}
    ports: ["127.0.0.1:8000:8000"]

  mc2f-gpu:
    <<: *server
    profiles: [gpu]
    image: mc2f:gpu
    build: {context: ., target: gpu}
    ports: ["127.0.0.1:8001:8000"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  # Edit a file in the mounted folder, or run `docker compose kill --signal HUP mc2f-models`, and it reloads.
  mc2f-models:
    <<: *server
    profiles: [models]
    image: mc2f:cpu
    build: {context: ., target: cpu}
    ports: ["127.0.0.1:8002:8000"]
    environment:
      <<: *environment
      MC2F_CONFIG: /etc/mc2f/models.toml
      MC2F_AUDIT_FILE: /audit/audit.jsonl
    volumes:
      - *bundles
      - *cache
      - ./k8s/overlays/two-models/config:/etc/mc2f:ro # the folder: a mounted file would miss an editor's new copy
      - audit:/audit

  mc2f-replicas:
    <<: *server
    profiles: [replicas]
    image: mc2f:cpu
    build: {context: ., target: cpu}
    deploy: {replicas: 2}
    ports: ["127.0.0.1:8003-8004:8000"]
    depends_on: [mc2f-history]
    environment:
      <<: *environment
      MC2F_HISTORY_URL: redis://mc2f-history:6379
      MC2F_HISTORY_SECRET: # any long random string; docs/operations.md says what it protects

  # It only passes fingerprints between the replicas, so it stores nothing on disk and publishes no port.
  mc2f-history:
    profiles: [replicas]
    image: valkey/valkey:8.1
    command: [valkey-server, --save, "", --maxmemory, 300mb]
    restart: unless-stopped
    user: "999"
    read_only: true
    cap_drop: [ALL]

  mc2f-prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./k8s/overlays/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./k8s/overlays/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro

  mc2f-grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment: {GF_AUTH_ANONYMOUS_ENABLED: "true", GF_ANALYTICS_REPORTING_ENABLED: "false"}
    volumes:
      - ./k8s/overlays/monitoring/grafana-datasource.yml:/etc/grafana/provisioning/datasources/mc2f.yml:ro
      - ./k8s/overlays/monitoring/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/mc2f.yml:ro
      - ./k8s/overlays/monitoring/dashboard.json:/var/lib/dashboards/mc2f.json:ro

volumes:
  audit:
  cache:
