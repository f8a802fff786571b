apiVersion: v1
kind: Service
metadata:
  name: mc2f
spec:
  selector: {app.kubernetes.io/name: mc2f}
  ports:
    - {name: http, port: 8000, targetPort: http}
