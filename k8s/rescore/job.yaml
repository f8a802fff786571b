# Re-scores /data/input on the claim `mc2f-data`. A pod that is evicted or killed resumes in the next.
apiVersion: batch/v1
kind: Job
metadata:
  name: mc2f-rescore
spec:
  backoffLimit: 6
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: FailJob # a refusal, which would only repeat
        onExitCodes: {operator: In, values: [1, 2]}
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: rescore
          image: mc2f:cpu
          args: [rescore, /data/input, --out, /data/scored.parquet, --bundle, /opt/bundle]
          resources:
            limits: {cpu: "4", memory: 3Gi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: mc2f-data}}
        - {name: tmp, emptyDir: {}}
