# What hack/demo deploys: a policy, and BusyBox's web server, which knows nothing of Weir.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: hello
spec:
  targetRefs: [{name: hello}]
  routes:
  - name: home
    path: /
    limits:
    - {count: 5, period: 1m}
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  # The node does not use the cluster's DNS.
  clusterIP: 10.96.0.80
  selector: {app: hello}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 3
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: hello
        image: localhost/busybox:demo
        workingDir: /tmp
        command: [sh, -c, 'echo "Hello from $HOSTNAME" | tee index.html >free && exec httpd -f -p 8080']
        readinessProbe:
          httpGet: {path: /, port: 8080}
          periodSeconds: 2
