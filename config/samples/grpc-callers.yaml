# Each calling workload may make 100 calls a minute, with at most 2 in flight.
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata:
  name: grpc-callers
spec:
  targetRefs: [{name: inventory}]
  routes:
  - name: calls
    except: [/grpc.health.v1.Health/*]
    limits:
    - name: rate
      by: [caller.serviceAccount]
      count: 100
      period: 1m
    - name: in-flight
      by: [caller.serviceAccount]
      algorithm: Concurrency
      count: 2
