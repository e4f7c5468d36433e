# A tighter limit is tried in shadow, beside the one in force.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: shadow
spec:
  targetRefs: [{name: catalog}]
  routes:
  - name: search
    path: /search
    limits:
    - {name: current, count: 100, period: 1m}
    - {name: proposed, count: 20, period: 1m, mode: Shadow}
