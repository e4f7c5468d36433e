{{- /* A template, since Helm never upgrades what is in crds/. It is kept, since deleting it deletes every policy. */}}
{{- if .Values.crd.install }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := merge $crd.metadata.annotations (include "weir.keep" . | fromYaml) }}
{{- toYaml $crd }}
{{- end }}
