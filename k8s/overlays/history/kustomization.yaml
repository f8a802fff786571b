# The replicas share their history through a Valkey. Add MC2F_HISTORY_SECRET to the Secret `mc2f`; see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, valkey.yaml]
configMapGenerator:
  - name: mc2f
    behavior: merge
    literals: ["MC2F_HISTORY_URL=redis://mc2f-history:6379"]
