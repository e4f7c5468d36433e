# Only failed logins count: 5 for each account, and 20 for each client, which is then banned.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: login-protection
spec:
  targetRefs: [{name: accounts}]
  clientIP: {source: Connection}
  routes:
  - name: login
    path: /login
    methods: [POST]
    limits:
    - name: account
      by: [body.username]
      countOnly: [401, 403]
      count: 5
      period: 15m
    - name: client
      keyType: RouteIP
      countOnly: [401, 403]
      count: 20
      period: 1m
      ban: {duration: 5m, max: 24h}
