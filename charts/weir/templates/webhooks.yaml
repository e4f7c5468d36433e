{{- /* The operator fills in each caBundle. */}}
{{- define "weir.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Fail
timeoutSeconds: 10
clientConfig:
  service: {name: weir-operator, namespace: {{ quote (first .).Release.Namespace }}, port: 443, path: {{ last . }}}
{{- end }}

{{- define "weir.injector" -}}
{{ include "weir.webhook" (list $ "/inject") }}
# Containers that later webhooks add have probes too.
reinvocationPolicy: IfNeeded
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
{{- end -}}

# The API server itself picks the labelled pods, so all others start while the operator is down.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: weir
  labels:
    {{- include "weir.labels" "operator" | nindent 4 }}
webhooks:
  - name: namespace.inject.weir.dev
    {{- include "weir.injector" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - {key: weir.dev/inject, operator: In, values: [enabled]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote .Release.Namespace }}]}
    objectSelector:
      matchExpressions:
        - {key: weir.dev/inject, operator: NotIn, values: [disabled]}
  - name: pod.inject.weir.dev
    {{- include "weir.injector" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - {key: weir.dev/inject, operator: NotIn, values: [enabled]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote .Release.Namespace }}]}
    objectSelector:
      matchExpressions:
        - {key: weir.dev/inject, operator: In, values: [enabled]}
  # Answers the CLI.
  - name: calls.weir.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service: {name: weir-operator, namespace: {{ quote .Release.Namespace }}, port: 443, path: /call}
    rules:
      - {apiGroups: [weir.dev], apiVersions: [v1alpha1], resources: [ratelimitqueries, ratelimitactions], operations: [CREATE], scope: Namespaced}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: weir
  labels:
    {{- include "weir.labels" "operator" | nindent 4 }}
webhooks:
  - name: policies.weir.dev
    {{- include "weir.webhook" (list $ "/validate") | nindent 4 }}
    rules:
      - {apiGroups: [weir.dev], apiVersions: [v1alpha1], resources: [ratelimitpolicies], operations: [CREATE, UPDATE], scope: Namespaced}
