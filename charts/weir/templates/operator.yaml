apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" (list $ "operator") | nindent 2 }}
spec:
  {{- include "weir.replicated" (list $ "operator") | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "weir.labels" "operator" | nindent 8 }}
    spec:
      serviceAccountName: weir-operator
      {{- include "weir.pod" . | nindent 6 }}
      {{- include "weir.spread" "operator" | nindent 6 }}
      containers:
        - name: operator
          command: [/weir-operator]
          args:
            - --namespace={{ .Release.Namespace }}
            - --enforce={{ .Values.enforce }}
            - --certificate-lifetime={{ .Values.certificateLifetime }}
            - --node-agent={{ .Values.nodeAgent.enabled }}
            - {{ print "--image=" (include "weir.image" .) | quote }}
            - --image-pull-policy={{ .Values.imagePullPolicy }}
            {{- range .Values.imagePullSecrets }}
            - {{ print "--image-pull-secret=" . | quote }}
            {{- end }}
            {{- with .Values.sidecar.resources }}
            - {{ print "--sidecar-resources=" (toJson .) | quote }}
            {{- end }}
            {{- if include "weir.ownRedis" . }}
            - --redis-secret=weir-redis
            {{- end }}
          ports:
            - {name: webhook, containerPort: 9443, protocol: TCP}
            - {name: metrics, containerPort: 8080, protocol: TCP}
            - {name: health, containerPort: 8081, protocol: TCP}
          resources:
            {{- toYaml .Values.operator.resources | nindent 12 }}
          {{- include "weir.server" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" (list $ "operator") | nindent 2 }}
spec:
  selector:
    {{- include "weir.labels" "operator" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
