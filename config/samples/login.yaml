# Each client may try to log in once in 1000 ms.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: login
spec:
  targetRefs: [{name: shop}]
  clientIP: {source: Connection}
  routes:
  - name: login
    path: /login
    methods: [POST]
    limits:
    - {keyType: RouteIP, count: 1, period: 1000ms}
