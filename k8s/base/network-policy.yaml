# Only pods labelled mc2f-client=true, in any namespace, may call. The server itself calls nothing.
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
