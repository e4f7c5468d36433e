# Two Services draw on one counter, my-api: 5 requests a second between them.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: shared-key
spec:
  targetRefs: [{name: orders}, {name: billing}]
  routes:
  - name: api
    path: /api/*
    limits:
    - {keyType: Key, key: my-api, count: 5, period: 1s}
