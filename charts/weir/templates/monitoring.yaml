{{- if .Values.monitoring.enabled }}
{{- /* An injected pod has no label of Weir's, so sidecars are found by the name of their port. */}}
{{- range $component, $port := dict "operator" "metrics" "limiterd" "health" "sidecar" "weir-metrics" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: weir-{{ $component }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ toJson $.Values.monitoring.labels }}
spec:
  {{- if eq $component "sidecar" }}
  namespaceSelector: {any: true}
  selector: {}
  {{- else }}
  selector:
    matchLabels:
      {{- include "weir.labels" $component | nindent 6 }}
  {{- end }}
  podMetricsEndpoints: [{port: {{ $port }}}]
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: weir
  namespace: {{ quote .Release.Namespace }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: weir-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {grafana_dashboard: "1"}
data:
  weir.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
