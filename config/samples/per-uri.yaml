# Each URI under /accessLimit/ takes 4 requests in 10 s, and then answers in Chinese.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: per-uri
spec:
  targetRefs: [{name: shop}]
  routes:
  - name: access-limit
    path: /accessLimit/*
    limits:
    - {by: [path], count: 4, period: 10s}
    refusal:
      body: 请求过于频繁，请稍后再试
