apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamlr-server
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: streamlr-server}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamlr-server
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
        - name: server
          image: registry.example.com/streamlr:0.1.0
          args: [serve]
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
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          lifecycle:
            preStop: # it keeps answering until the Service has stopped sending it requests
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: streamlr-server
spec:
  selector: {app.kubernetes.io/name: streamlr-server}
  ports:
    - {name: http, port: 8080, targetPort: http}
