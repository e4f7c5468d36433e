{{- /* These hold nothing worth keeping, so unlike the policies' CRD they go with the release. */}}
{{- range $plural, $kind := dict "ratelimitqueries" "RateLimitQuery" "ratelimitactions" "RateLimitAction" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.weir.dev
  labels:
    {{- include "weir.labels" "operator" | nindent 4 }}
spec:
  group: weir.dev
  names: {kind: {{ $kind }}, listKind: {{ $kind }}List, plural: {{ $plural }}, singular: {{ lower $kind }}}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Carries one call of the weir command, and its answer. It is not for manifests.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [verb, input]
              properties:
                verb: {type: string}
                input: {type: string}
            outputs: {type: array, items: {type: string}}
{{- end }}
