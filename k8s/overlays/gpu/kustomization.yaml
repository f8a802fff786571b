apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
images:
  - {name: mc2f, newTag: gpu}
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: mc2f
      spec:
        # An old pod goes first, since a new one may have no GPU to start on until then.
        strategy:
          rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: mc2f
                resources:
                  requests: {memory: 4Gi}
                  limits: {memory: 6Gi, nvidia.com/gpu: 1}
  # With a GPU, one busy core is full load: half of the two that are requested.
  - target: {kind: HorizontalPodAutoscaler}
    patch: |-
      - {op: replace, path: /spec/metrics/0/resource/target/averageUtilization, value: 35}
