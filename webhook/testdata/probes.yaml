metadata: {name: shop}
spec:
  containers:
  - name: web
    ports: [{name: http, containerPort: 8080}]
    startupProbe: {tcpSocket: {port: http}, failureThreshold: 30}
    readinessProbe:
      httpGet:
        path: /ready?deep=$(DEEP)
        port: http
        httpHeaders: [{name: host, value: shop.example}]
      periodSeconds: 2
    livenessProbe: {httpGet: {port: 8443, scheme: HTTPS}}
    lifecycle:
      postStart: {exec: {command: [warm]}}
      preStop: {httpGet: {path: /drain, port: 8080}}
  - name: rpc
    readinessProbe: {grpc: {port: 9000, service: orders}}
    livenessProbe: {exec: {command: [alive]}}
  - name: left-to-the-kubelet
    readinessProbe: {httpGet: {host: database, port: 80}}
    livenessProbe: {tcpSocket: {port: no-such-name}}
