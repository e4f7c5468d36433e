apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" (list $ "limiterd") | nindent 2 }}
spec:
  {{- include "weir.replicated" (list $ "limiterd") | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "weir.labels" "limiterd" | nindent 8 }}
      {{- with .Values.redis.url }}
      annotations:
        # A new URL rolls the pods.
        weir.dev/redis-url-digest: {{ sha256sum . | trunc 8 | quote }}
      {{- end }}
    spec:
      serviceAccountName: weir-limiterd
      {{- include "weir.pod" . | nindent 6 }}
      {{- include "weir.spread" "limiterd" | nindent 6 }}
      containers:
        - name: limiterd
          command: [/limiterd]
          args:
            - --namespace={{ .Release.Namespace }}
            - --enforce={{ .Values.enforce }}
            - {{ print "--redis-prefix=" .Values.redis.prefix | quote }}
            {{- if include "weir.ownRedis" . }}
            - --redis=redis://weir-redis.{{ .Release.Namespace }}.svc:6379
            {{- else }}
            - --redis-secret=/etc/weir/redis
            {{- end }}
          ports:
            - {name: streams, containerPort: 7443, protocol: TCP}
            - {name: acks, containerPort: 7444, protocol: TCP}
            - {name: health, containerPort: 8081, protocol: TCP}
          resources:
            {{- toYaml .Values.limiterd.resources | nindent 12 }}
          {{- include "weir.server" . | nindent 10 }}
            {{- if include "weir.ownRedis" . }}
            - name: WEIR_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: weir-redis, key: password}
            {{- else }}
          volumeMounts:
            - {name: redis, mountPath: /etc/weir/redis, readOnly: true}
      volumes:
        - name: redis
          projected:
            sources:
              {{- range prepend .Values.redis.secrets (.Values.redis.urlSecret | default "weir-limiterd") }}
              - secret: {name: {{ quote . }}}
              {{- end }}
            {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" (list $ "limiterd") | nindent 2 }}
spec:
  selector:
    {{- include "weir.labels" "limiterd" | nindent 4 }}
  ports:
    - {name: streams, port: 7443, targetPort: streams, protocol: TCP}
{{- with .Values.redis.url }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "weir.metadata" (list $ "limiterd") | nindent 2 }}
data:
  url: {{ b64enc . | quote }}
{{- end }}
