metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: cache
    weir.dev/sidecar-memory-limit: 96Mi
spec:
  fieldOfTheFuture: {kept: true}
  securityContext: {runAsUser: 15470}
  imagePullSecrets: [{name: own}]
  volumes: [{name: cache, emptyDir: {}}]
  initContainers:
  - {name: migrate, fieldOfTheFuture: 1}
  - name: own-sidecar
    restartPolicy: Always
    startupProbe: {tcpSocket: {port: 15471}, fieldOfTheFuture: 2}
  containers:
  - name: shop
    ports: [{containerPort: 15470}]
