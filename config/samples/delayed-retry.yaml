# Answer 202 at once, deliver after 5 seconds, and try up to 10 times.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: delayed-retry
spec:
  targetRefs:
  - name: callbacks
  routes:
  - name: callbacks
    path: /callbacks/*
    methods: [POST]
    defer: {when: Always, delay: 5s, interval: 10s, attempts: 10}
