apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamlr-trainer
spec:
  # One store has one trainer. The old one saves a checkpoint before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: streamlr-trainer}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamlr-trainer
        app.kubernetes.io/part-of: streamlr
        model: rides
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: registry.example.com/streamlr:0.1.0
          args: [train]
          envFrom:
            - configMapRef: {name: streamlr}
            - secretRef: {name: streamlr}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
