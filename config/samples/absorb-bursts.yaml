# Pass 50 a second, and store the rest of a burst to deliver at that rate.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: absorb-bursts
spec:
  targetRefs:
  - name: hooks
  routes:
  - name: hooks
    path: /hooks/*
    methods: [POST]
    limits:
    - {count: 50, period: 1s}
    defer: {when: OverLimit}
