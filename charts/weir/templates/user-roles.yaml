# Whoever may view or edit a namespace may do the same to its policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-view
  labels:
    {{- include "weir.labels" "user-roles" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [weir.dev], resources: [ratelimitpolicies], verbs: [get, list, watch]}
  # A query changes nothing, and is never stored.
  - {apiGroups: [weir.dev], resources: [ratelimitqueries], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-edit
  labels:
    {{- include "weir.labels" "user-roles" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [weir.dev], resources: [ratelimitpolicies], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [weir.dev], resources: [ratelimitactions], verbs: [create, delete]}
