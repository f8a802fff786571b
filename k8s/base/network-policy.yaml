# In any namespace, only pods labelled mc2f-client=true may call, and only those labelled mc2f-monitor=true may read
# metrics. The server itself calls nothing, unless overlays/history lets it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mc2f
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: mc2f}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {mc2f-client: "true"}
      ports:
        - port: http
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {mc2f-monitor: "true"}
      ports:
        - port: metrics
