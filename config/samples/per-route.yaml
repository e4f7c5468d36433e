# Each route has a counter of its own, which all clients share.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: per-route
spec:
  targetRefs: [{name: shop}]
  routes:
  - name: reports
    path: /reports/*
    limits:
    - {count: 3, period: 1m}
  - name: export
    path: /export
    limits:
    - {count: 2, period: 1m}
