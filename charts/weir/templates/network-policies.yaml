{{- define "weir.networkPolicy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "weir.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "weir.labels" (last .) | nindent 6 }}
  policyTypes: [Ingress]
{{- end }}

{{- if .Values.networkPolicies.enabled }}
{{ include "weir.networkPolicy" (list $ "operator") }}
  ingress:
    # No selector can name the API server.
    - ports: [{port: 9443, protocol: TCP}]
    # Metrics.
    - ports: [{port: 8080, protocol: TCP}]
---
{{ include "weir.networkPolicy" (list $ "limiterd") }}
  ingress:
    - ports: [{port: 7443, protocol: TCP}]
      from:
        - namespaceSelector: {}
    # Metrics.
    - ports: [{port: 8081, protocol: TCP}]
    - ports: [{port: 7444, protocol: TCP}]
      from:
        - podSelector:
            matchLabels:
              {{- include "weir.labels" "operator" | nindent 14 }}
{{- if include "weir.ownRedis" . }}
---
{{ include "weir.networkPolicy" (list $ "redis") }}
  ingress:
    - ports: [{port: 6379, protocol: TCP}]
      from:
        - podSelector:
            matchLabels:
              {{- include "weir.labels" "limiterd" | nindent 14 }}
{{- end }}
{{- end }}
