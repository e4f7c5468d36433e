# An API behind an ingress. Each tenant's quota follows the plan in its token.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: saas-plans
spec:
  targetRefs: [{name: api}]
  clientIP:
    source: Header
    trustedProxies: {namespaces: [ingress]}
  jwt:
    issuer: https://auth.example.com/
    audiences: [api]
    jwksURI: https://auth.example.com/.well-known/jwks.json
  routes:
  - name: api
    path: /v1/*
    except: [/v1/signup]
    limits:
    - name: plan
      by: [jwt.tenant]
      onMissing: Refuse
      algorithm: SlidingWindow
      count: 60
      period: 1m
      overrides:
      - {when: {jwt.tenant: [acme]}, unlimited: true}
      - {when: {jwt.plan: [pro]}, count: 600}
  - name: signup
    path: /v1/signup
    limits:
    - {keyType: RouteIP, count: 5, period: 1h}
