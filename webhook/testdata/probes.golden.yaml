metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: weir-state
    weir.dev/assignment: PACKED
    weir.dev/ca-bundle: PEM
  name: shop
spec:
  containers:
  - lifecycle:
      postStart:
        exec:
          command:
          - warm
      preStop:
        httpGet:
          httpHeaders:
          - name: Weir-Secret
            value: SECRET
          path: /probe/web/lifecycle/preStop
          port: 15471
    livenessProbe:
      httpGet:
        httpHeaders:
        - name: Weir-Secret
          value: SECRET
        path: /probe/web/livenessProbe
        port: 15471
    name: web
    ports:
    - containerPort: 8080
      name: http
    readinessProbe:
      httpGet:
        httpHeaders:
        - name: Weir-Secret
          value: SECRET
        path: /probe/web/readinessProbe
        port: 15471
      periodSeconds: 2
    startupProbe:
      failureThreshold: 30
      httpGet:
        httpHeaders:
        - name: Weir-Secret
          value: SECRET
        path: /probe/web/startupProbe
        port: 15471
  - livenessProbe:
      exec:
        command:
        - alive
    name: rpc
    readinessProbe:
      httpGet:
        httpHeaders:
        - name: Weir-Secret
          value: SECRET
        path: /probe/rpc/readinessProbe
        port: 15471
  - livenessProbe:
      tcpSocket:
        port: no-such-name
    name: left-to-the-kubelet
    readinessProbe:
      httpGet:
        host: database
        port: 80
  imagePullSecrets:
  - name: own
  - name: registry
  initContainers:
  - command:
    - /weir-sidecar
    - pod
    env:
    - name: WEIR_SETTINGS
      value: '{"proxyPort":15470,"adminPort":15471,"uid":15470,"secret":"SECRET","limiterd":"weir-limiterd.weir-system.svc:7443","maxThreads":4,"probes":{"rpc/readinessProbe":{"kind":"grpc","port":9000,"service":"orders"},"web/lifecycle/preStop":{"kind":"hook","port":8080,"path":"/drain"},"web/livenessProbe":{"kind":"http","port":8443,"tls":true},"web/readinessProbe":{"kind":"http","port":8080,"path":"/ready?deep=\u0024(DEEP)","header":{"Host":["shop.example"]}},"web/startupProbe":{"kind":"tcp","port":8080}}}'
    - name: GOMEMLIMIT
      value: "268435456"
    image: localhost/weir:test
    name: weir-sidecar
    ports:
    - containerPort: 15471
      name: weir-metrics
    resources:
      limits:
        memory: 384Mi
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
      runAsGroup: 15470
      runAsNonRoot: true
      runAsUser: 15470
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
      value: '{"proxyPort":15470,"adminPort":15471,"uid":15470,"secret":"SECRET"}'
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
      runAsGroup: 15470
      runAsNonRoot: false
      runAsUser: 0
      seccompProfile:
        type: RuntimeDefault
    terminationMessagePolicy: FallbackToLogsOnError
  volumes:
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
