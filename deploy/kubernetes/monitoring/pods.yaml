# Needs the Prometheus Operator. It gives each pod the job and model labels that the rules use.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: streamlr
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: streamlr}
  jobLabel: app.kubernetes.io/name
  podTargetLabels: [model]
  podMetricsEndpoints:
    - port: http
