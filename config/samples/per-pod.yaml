# Each pod takes 5 requests a second, counted in its own sidecar with no Redis.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: per-pod
spec:
  targetRefs: [{name: thumbnails}]
  routes:
  - name: resize
    path: /resize/*
    limits:
    - {scope: Pod, count: 5, period: 1s}
