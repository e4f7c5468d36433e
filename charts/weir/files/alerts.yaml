groups:
  - name: weir
    rules:
      - alert: WeirStoreDown
        expr: min(weir_limiterd_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Limits are degraded, as limiterd cannot use Redis. Its log says why.
      - alert: WeirSidecarsDisconnected
        expr: count by (namespace) (weir_sidecar_connected == 0) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Limits in {{ $labels.namespace }} are degraded, as sidecars cannot reach limiterd. Run weir doctor.
      - alert: WeirFallingBack
        expr: sum by (namespace) (rate(weir_sidecar_fallback_requests_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests in {{ $labels.namespace }} are decided by failure modes, as answers are late or missing.
      - alert: WeirPolicyNotReady
        expr: max by (policy_namespace, policy) (weir_policy_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Policy {{ $labels.policy_namespace }}/{{ $labels.policy }} is not in force. Run weir status.
