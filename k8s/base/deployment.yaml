apiVersion: apps/v1
kind: Deployment
metadata:
  name: mc2f
spec:
  # No replicas field: the autoscaler owns it.
  selector:
    matchLabels: {app.kubernetes.io/name: mc2f}
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mc2f}
    spec:
      enableServiceLinks: false # or the Service would set MC2F_PORT=tcp://...
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 80 # the drain, and then a request's deadline
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: mc2f}
      containers:
        - name: mc2f
          image: mc2f:cpu
          envFrom:
            - configMapRef: {name: mc2f}
            - secretRef: {name: mc2f, optional: true} # MC2F_API_KEY; the image does not start without one
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9000} # also the probes', so that callers cannot crowd them out
          startupProbe:
            httpGet: {path: /health/ready, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /health/ready, port: metrics}
            periodSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /health/live, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 3
          resources:
            requests: {cpu: "2", memory: 1536Mi}
            limits: {cpu: "2", memory: 2560Mi} # the server sizes its threads by the CPU limit
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 2Gi}
