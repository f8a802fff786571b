# Two models, from config/ and the volume claim `mc2f-bundles`. Edit config/ and apply again: the pods reload it.
# docker-compose.yml mounts the same folder.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
configMapGenerator:
  - name: mc2f
    behavior: merge
    literals: [MC2F_CONFIG=/etc/mc2f/models.toml, MC2F_AUDIT_FILE=/audit/audit.jsonl]
  - name: mc2f-models
    files: [config/models.toml, config/terms.csv]
    options: {disableNameSuffixHash: true} # a new name would replace the pods
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: mc2f
      spec:
        template:
          spec:
            containers:
              - name: mc2f
                resources: # while a model is reloaded, it is in memory twice
                  requests: {memory: 2560Mi}
                  limits: {memory: 4Gi}
                volumeMounts:
                  - {name: models, mountPath: /etc/mc2f, readOnly: true} # no subPath, which is never updated
                  - {name: bundles, mountPath: /bundles, readOnly: true}
                  - {name: audit, mountPath: /audit}
            volumes:
              - name: models
                configMap: {name: mc2f-models}
              - name: bundles
                persistentVolumeClaim: {claimName: mc2f-bundles, readOnly: true}
              - name: audit
                emptyDir: {sizeLimit: 100Mi}
