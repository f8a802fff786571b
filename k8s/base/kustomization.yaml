apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml, scaling.yaml, network-policy.yaml]
configMapGenerator:
  # Any MC2F_* setting. A change here renames the map, and so starts a roll-out.
  - name: mc2f
    literals:
      - MC2F_ON_FLAG=purify
      - MC2F_METRICS_PORT=9000
      # Set it to false to serve, with no key, every pod that the network policy admits.
      - MC2F_REQUIRE_KEY=true
      # Long enough for every proxy to learn that a stopping pod is no longer ready.
      - MC2F_DRAIN_SECONDS=10
