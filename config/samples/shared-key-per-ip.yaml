# Two Services draw on one counter for each client: 5 requests a second between them.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: shared-key-per-ip
spec:
  targetRefs: [{name: orders}, {name: billing}]
  clientIP: {source: Connection}
  routes:
  - name: api
    path: /api/*
    limits:
    - {keyType: KeyIP, key: my-api, count: 5, period: 1s}
