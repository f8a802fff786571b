# Serves the folder `v1`, made by `mc2f pack`, from the volume claim `mc2f-bundles`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
configMapGenerator:
  - name: mc2f
    behavior: merge
    literals: [MC2F_BUNDLE=/bundles/v1]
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
                volumeMounts:
                  - {name: bundles, mountPath: /bundles, readOnly: true}
            volumes:
              - name: bundles
                persistentVolumeClaim: {claimName: mc2f-bundles, readOnly: true}
