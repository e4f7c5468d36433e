metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: cache,weir-state
    weir.dev/assignment: PACKED
    weir.dev/ca-bundle: PEM
    weir.dev/sidecar-memory-limit: 96Mi
spec:
  containers:
  - name: shop
    ports:
    - containerPort: 15470
  fieldOfTheFuture:
    kept: true
  imagePullSecrets:
  - name: own
  - name: registry
  initContainers:
  - command:
    - /weir-sidecar
    - pod
    env:
    - name: WEIR_SETTINGS
      value: '{"proxyPort":15472,"adminPort":15473,"uid":15471,"secret":"SECRET","limiterd":"weir-limiterd.weir-system.svc:7443","maxThreads":4,"probes":{"own-sidecar/startupProbe":{"kind":"tcp","port":15471}}}'
    - name: GOMEMLIMIT
      value: "67108864"
    image: localhost/weir:test
    name: weir-sidecar
    ports:
    - containerPort: 15473
      name: weir-metrics
    resources:
      limits:
        memory: 96Mi
      requests:
        cpu: 10m
        memory: 32Mi
    restartPolicy: Always
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsGroup: 15471
      runAsNonRoot: true
      runAsUser: 15471
      seccompProfile:
        type: RuntimeDefault
    terminationMessagePolicy: FallbackToLogsOnError
    volumeMounts:
    - mountPath: /var/run/weir/given
      name: weir-given
      readOnly: true
    - mountPath: /var/run/weir/state
      name: weir-state
  - command:
    - /weir-sidecar
    - init
    env:
    - name: WEIR_SETTINGS
      value: '{"proxyPort":15472,"adminPort":15473,"uid":15471,"secret":"SECRET"}'
    image: localhost/weir:test
    name: weir-init
    resources:
      limits:
        memory: 32Mi
      requests:
        cpu: 10m
        memory: 32Mi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        add:
        - NET_ADMIN
        drop:
        - ALL
      readOnlyRootFilesystem: true
      runAsGroup: 15471
      runAsNonRoot: false
      runAsUser: 0
      seccompProfile:
        type: RuntimeDefault
    terminationMessagePolicy: FallbackToLogsOnError
  - fieldOfTheFuture: 1
    name: migrate
  - name: own-sidecar
    restartPolicy: Always
    startupProbe:
      fieldOfTheFuture: 2
      httpGet:
        httpHeaders:
        - name: Weir-Secret
          value: SECRET
        path: /probe/own-sidecar/startupProbe
        port: 15473
  securityContext:
    runAsUser: 15470
  volumes:
  - emptyDir: {}
    name: cache
  - name: weir-given
    projected:
      sources:
      - serviceAccountToken:
          audience: limiterd.weir.dev
          expirationSeconds: 86400
          path: token
      - downwardAPI:
          items:
          - fieldRef:
              fieldPath: metadata.annotations['weir.dev/ca-bundle']
            path: ca.crt
          - fieldRef:
              fieldPath: metadata.annotations['weir.dev/assignment']
            path: assignment
  - emptyDir: {}
    name: weir-state
