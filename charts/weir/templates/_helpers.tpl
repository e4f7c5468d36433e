{{/*
Names do not follow the release: a cluster has one Weir, and running sidecars know limiterd by name.
*/}}

{{/* The labels of a component, given its name. They are also its selector. */}}
{{- define "weir.labels" -}}
app.kubernetes.io/name: weir
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The metadata of an object that is named after its component, given (list $ COMPONENT). */}}
{{- define "weir.metadata" -}}
name: weir-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "weir.labels" (last .) | nindent 2 }}
{{- end }}

{{- define "weir.image" -}}
{{ required "Weir has no published image: run 'make push IMG=NAME', then add --set image=NAME" .Values.image }}
{{- end }}

{{/* Not empty if the chart runs Redis. */}}
{{- define "weir.ownRedis" -}}
{{- if and .Values.redis.url .Values.redis.urlSecret }}
{{- fail "set redis.url or redis.urlSecret, not both" }}
{{- else if or .Values.redis.url .Values.redis.urlSecret }}
{{- else if .Values.redis.secrets }}
{{- fail "redis.secrets is for a Redis of your own: set redis.url too" }}
{{- else }}true{{ end }}
{{- end }}

{{/* Annotations that keep an object when the release is removed, by Helm, Argo CD or Flux. */}}
{{- define "weir.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}

{{/* What the pods of the operator, limiterd and Redis have in common. */}}
{{- define "weir.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 2 }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.imagePullSecrets }}
{{ include "weir.pullSecrets" . }}
{{- end }}
{{- end }}

{{/* A pod's imagePullSecrets, given their names. */}}
{{- define "weir.pullSecrets" -}}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}

{{- define "weir.unprivileged" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The spec of a Deployment that stays up, as far as its pod template; given (list $ COMPONENT). */}}
{{- define "weir.replicated" -}}
replicas: {{ (get (first .).Values (last .)).replicas }}
strategy:
  type: RollingUpdate
  rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
selector:
  matchLabels:
    {{- include "weir.labels" (last .) | nindent 4 }}
{{- end }}

{{/* Spreads the pods of a component over nodes and zones, given its name. */}}
{{- define "weir.spread" -}}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - weight: 100
        podAffinityTerm:
          topologyKey: {{ $key }}
          labelSelector:
            matchLabels:
              {{- include "weir.labels" $ | nindent 14 }}
      {{- end }}
{{- end }}

{{/* What the containers of the operator and limiterd have in common. It ends with `env`, for more entries. */}}
{{- define "weir.server" -}}
image: {{ include "weir.image" . | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "weir.unprivileged" . }}
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 2
  timeoutSeconds: 5
lifecycle:
  # New connections arrive until every node has dropped the pod from its Service.
  preStop: {sleep: {seconds: 5}}
env:
  - name: GOMEMLIMIT
    valueFrom:
      resourceFieldRef: {resource: limits.memory, divisor: "1"}
{{- end }}
