# Each client has one budget of 10 requests a minute, to spend on either route.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: ip-budget
spec:
  targetRefs: [{name: shop}]
  clientIP: {source: Connection}
  routes:
  - name: search
    path: /search
    limits:
    - {keyType: IP, count: 10, period: 1m}
  - name: products
    path: /products/*
    limits:
    - {keyType: IP, count: 10, period: 1m}
