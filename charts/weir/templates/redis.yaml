{{- if include "weir.ownRedis" . }}
{{- $volume := .Values.redis.volume -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weir.metadata" (list $ "redis") | nindent 2 }}
spec:
  replicas: 1
  # Two at once would each admit the whole count.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "weir.labels" "redis" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "weir.labels" "redis" | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "weir.pod" . | nindent 6 }}
      containers:
        - name: redis
          image: {{ .Values.redis.image | quote }}
          command: [redis-server]
          args: [
            --requirepass, $(REDISCLI_AUTH),
            --dir, /data, --appendonly, "yes", --save, "",
            --maxmemory, {{ .Values.redis.maxMemory }}, --maxmemory-policy, noeviction,
            --lazyfree-lazy-expire, "yes"]
          env:
            # The operator makes this Secret, so that rendering the chart gives the same result each time.
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: weir-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379, protocol: TCP}
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.redis.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "weir.unprivileged" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          {{- if $volume.persistent }}
          persistentVolumeClaim: {claimName: weir-redis}
          {{- else }}
          emptyDir: {}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weir.metadata" (list $ "redis") | nindent 2 }}
spec:
  selector:
    {{- include "weir.labels" "redis" | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis, protocol: TCP}
{{- if $volume.persistent }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "weir.metadata" (list $ "redis") | nindent 2 }}
  annotations:
    {{- include "weir.keep" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $volume.size }}}
{{- end }}
{{- end }}
