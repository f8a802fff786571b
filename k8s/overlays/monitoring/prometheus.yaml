apiVersion: apps/v1
kind: Deployment
metadata:
  name: mc2f-prometheus
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mc2f-prometheus}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mc2f-prometheus, mc2f-monitor: "true"}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 65534, fsGroup: 65534, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: prometheus
          image: prom/prometheus:v3.5.0
          ports:
            - {name: http, containerPort: 9090}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /etc/prometheus}
            - {name: data, mountPath: /prometheus}
      volumes:
        - {name: config, configMap: {name: mc2f-prometheus}}
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: mc2f-prometheus
spec:
  selector: {app.kubernetes.io/name: mc2f-prometheus}
  ports:
    - {name: http, port: 9090}
---
# Its name resolves to every replica, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: mc2f-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: mc2f}
  ports:
    - {name: metrics, port: 9000}
