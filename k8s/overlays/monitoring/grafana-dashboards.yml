apiVersion: 1
providers:
  - name: mc2f
    type: file
    options: {path: /var/lib/dashboards}
