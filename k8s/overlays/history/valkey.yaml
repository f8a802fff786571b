# It only passes fingerprints between the replicas, which each remember them. So one pod with no disk is enough.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mc2f-history
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mc2f-history}
  strategy: {type: Recreate} # two at once would split the replicas between them
  template:
    metadata:
      labels: {app.kubernetes.io/name: mc2f-history}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:8.1
          args: [valkey-server, --save, "", --maxmemory, 300mb]
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 384Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: mc2f-history
spec:
  selector: {app.kubernetes.io/name: mc2f-history}
  ports:
    - {name: valkey, port: 6379, targetPort: valkey}
---
# Only the servers may reach it, and it calls nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mc2f-history
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: mc2f-history}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: mc2f}
      ports:
        - port: valkey
---
# The servers may look up its name, and call it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mc2f-to-history
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: mc2f}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: mc2f-history}
      ports:
        - port: 6379
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
