{{- if .Values.nodeAgent.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "weir.metadata" (list $ "node-agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "weir.labels" "node-agent" | nindent 6 }}
  # Running pods keep their rules without it, and two agents on a node install the same ones.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- include "weir.labels" "node-agent" | nindent 8 }}
    spec:
      serviceAccountName: weir-node-agent
      enableServiceLinks: false
      # It finds a pod's network through the sidecar's process.
      hostPID: true
      # A pod on a node without the agent would never start.
      priorityClassName: {{ .Values.priorityClassName | default "system-node-critical" | quote }}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      {{- with .Values.imagePullSecrets }}
      {{- include "weir.pullSecrets" . | nindent 6 }}
      {{- end }}
      containers:
        - name: node-agent
          image: {{ include "weir.image" . | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          command: [/weir-operator, --agent-of-node=$(NODE)]
          env:
            - name: NODE
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}
          resources:
            {{- toYaml .Values.nodeAgent.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # To open another user's network namespace, to enter it, and to write its rules.
            capabilities: {drop: [ALL], add: [SYS_PTRACE, SYS_ADMIN, NET_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
            # The default profiles keep a container from looking at other processes.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weir.metadata" (list $ "node-agent") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-node-agent
  labels:
    {{- include "weir.labels" "node-agent" | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weir-node-agent
  labels:
    {{- include "weir.labels" "node-agent" | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-node-agent}
subjects:
  - {kind: ServiceAccount, name: weir-node-agent, namespace: {{ quote .Release.Namespace }}}
{{- end }}
