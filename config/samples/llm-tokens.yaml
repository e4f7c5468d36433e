# Each API key has a budget of tokens, read from the replies, and a limit on requests.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: llm-tokens
spec:
  targetRefs: [{name: llm}]
  routes:
  - name: completions
    path: /v1/*
    methods: [POST]
    limits:
    - name: tokens
      by: [bearer]
      count: 100000
      period: 1h
      cost: {fixed: 1000, fromResponse: body.usage.total_tokens}
    - name: requests
      by: [bearer]
      count: 60
      period: 1m
