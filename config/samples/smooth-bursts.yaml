# A burst reaches the app at 10 requests a second. Only what would wait over 2 s is refused.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: smooth-bursts
spec:
  targetRefs: [{name: hooks}]
  routes:
  - name: events
    path: /events
    limits:
    - {algorithm: LeakyBucket, count: 10, period: 1s, maxDelay: 2s}
