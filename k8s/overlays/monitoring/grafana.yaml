apiVersion: apps/v1
kind: Deployment
metadata:
  name: mc2f-grafana
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mc2f-grafana}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mc2f-grafana}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 472, fsGroup: 472, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: grafana
          image: grafana/grafana:12.1.0
          ports:
            - {name: http, containerPort: 3000}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env:
            - {name: GF_ANALYTICS_REPORTING_ENABLED, value: "false"}
          volumeMounts:
            - {name: config, mountPath: /etc/grafana/provisioning/datasources/mc2f.yml, subPath: grafana-datasource.yml}
            - {name: config, mountPath: /etc/grafana/provisioning/dashboards/mc2f.yml, subPath: grafana-dashboards.yml}
            - {name: config, mountPath: /var/lib/dashboards/mc2f.json, subPath: dashboard.json}
            - {name: data, mountPath: /var/lib/grafana}
      volumes:
        - {name: config, configMap: {name: mc2f-grafana}}
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: mc2f-grafana
spec:
  selector: {app.kubernetes.io/name: mc2f-grafana}
  ports:
    - {name: http, port: 3000}
