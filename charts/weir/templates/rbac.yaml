apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-operator
  labels:
    {{- include "weir.labels" "operator" | nindent 4 }}
rules:
  - {apiGroups: [weir.dev], resources: [ratelimitpolicies], verbs: [list, watch]}
  - {apiGroups: [weir.dev], resources: [ratelimitpolicies/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [pods, services], verbs: [list, watch]}
  # Injection fits the sidecar to the namespace's Pod Security level and quotas.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [weir]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "weir.metadata" (list $ "operator") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update, delete]}
  # RBAC cannot confine a creation to a name.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [weir-ca, weir-redis], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [weir-limiterd-tls], verbs: [get, update]}
  # Leader election.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [weir-operator], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-limiterd
  labels:
    {{- include "weir.labels" "limiterd" | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "weir.metadata" (list $ "limiterd") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [weir-limiterd-tls], verbs: [list, watch]}
{{- range $component := list "operator" "limiterd" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weir.metadata" (list $ $component) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weir-{{ $component }}
  labels:
    {{- include "weir.labels" $component | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-{{ $component }}}
subjects:
  - {kind: ServiceAccount, name: weir-{{ $component }}, namespace: {{ quote $.Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "weir.metadata" (list $ $component) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: weir-{{ $component }}}
subjects:
  - {kind: ServiceAccount, name: weir-{{ $component }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
