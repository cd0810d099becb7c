apiVersion: 1
providers:
  - name: streamlr
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
