{{- /* Redis has none: a budget for a single pod would block every drain of its node. */}}
{{- range $component := list "operator" "limiterd" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "weir.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "weir.labels" $component | nindent 6 }}
{{- end }}
