apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamlr-worker
spec:
  # The ScaledObject below sets the replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: streamlr-worker}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: streamlr-worker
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
        - name: worker
          image: registry.example.com/streamlr:0.1.0
          args: [worker]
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
---
# Needs KEDA. For TLS or a login, give the trigger an authenticationRef.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: streamlr-worker
spec:
  scaleTargetRef: {name: streamlr-worker}
  minReplicaCount: 1
  maxReplicaCount: 16 # KEDA also stops at the number of partitions
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.default.svc:9092 # as seen from KEDA's namespace
        topic: rides
        consumerGroup: streamlr-rides-updates # streamlr- and the updates topic
        offsetResetPolicy: earliest
        lagThreshold: "200000" # for each worker
