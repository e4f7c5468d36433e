# Rendered from charts/weir by 'make generate'; do not edit. docs/install.md says how to apply it.
---
# Source: weir/templates/disruption.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-operator
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
      app.kubernetes.io/component: operator
---
# Source: weir/templates/disruption.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-limiterd
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
      app.kubernetes.io/component: limiterd
---
# Source: weir/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-operator
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
---
# Source: weir/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weir-limiterd
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
---
# Source: weir/templates/redis.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: weir-redis
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: redis
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: "4Gi"}
---
# Source: weir/templates/calls.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ratelimitactions.weir.dev
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
spec:
  group: weir.dev
  names: {kind: RateLimitAction, listKind: RateLimitActionList, plural: ratelimitactions, singular: ratelimitaction}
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
---
# Source: weir/templates/calls.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ratelimitqueries.weir.dev
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
spec:
  group: weir.dev
  names: {kind: RateLimitQuery, listKind: RateLimitQueryList, plural: ratelimitqueries, singular: ratelimitquery}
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
---
# Source: weir/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-operator
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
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
# Source: weir/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-limiterd
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
# Source: weir/templates/user-roles.yaml
# Whoever may view or edit a namespace may do the same to its policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-view
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: user-roles
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [weir.dev], resources: [ratelimitpolicies], verbs: [get, list, watch]}
  # A query changes nothing, and is never stored.
  - {apiGroups: [weir.dev], resources: [ratelimitqueries], verbs: [create]}
---
# Source: weir/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: weir-edit
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: user-roles
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [weir.dev], resources: [ratelimitpolicies], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [weir.dev], resources: [ratelimitactions], verbs: [create, delete]}
---
# Source: weir/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weir-operator
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-operator}
subjects:
  - {kind: ServiceAccount, name: weir-operator, namespace: "weir-system"}
---
# Source: weir/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: weir-limiterd
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: weir-limiterd}
subjects:
  - {kind: ServiceAccount, name: weir-limiterd, namespace: "weir-system"}
---
# Source: weir/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weir-operator
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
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
# Source: weir/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weir-limiterd
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [weir-limiterd-tls], verbs: [list, watch]}
---
# Source: weir/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: weir-operator
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: weir-operator}
subjects:
  - {kind: ServiceAccount, name: weir-operator, namespace: "weir-system"}
---
# Source: weir/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: weir-limiterd
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: weir-limiterd}
subjects:
  - {kind: ServiceAccount, name: weir-limiterd, namespace: "weir-system"}
---
# Source: weir/templates/limiterd.yaml
apiVersion: v1
kind: Service
metadata:
  name: weir-limiterd
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
spec:
  selector:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
  ports:
    - {name: streams, port: 7443, targetPort: streams, protocol: TCP}
---
# Source: weir/templates/operator.yaml
apiVersion: v1
kind: Service
metadata:
  name: weir-operator
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
spec:
  selector:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
---
# Source: weir/templates/redis.yaml
apiVersion: v1
kind: Service
metadata:
  name: weir-redis
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: redis
spec:
  selector:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: redis
  ports:
    - {name: redis, port: 6379, targetPort: redis, protocol: TCP}
---
# Source: weir/templates/limiterd.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-limiterd
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: limiterd
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
      app.kubernetes.io/component: limiterd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weir
        app.kubernetes.io/component: limiterd
    spec:
      serviceAccountName: weir-limiterd
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: weir
                    app.kubernetes.io/component: limiterd
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: weir
                    app.kubernetes.io/component: limiterd
      containers:
        - name: limiterd
          command: [/limiterd]
          args:
            - --namespace=weir-system
            - --enforce=true
            - "--redis-prefix=weir:"
            - --redis=redis://weir-redis.weir-system.svc:6379
          ports:
            - {name: streams, containerPort: 7443, protocol: TCP}
            - {name: acks, containerPort: 7444, protocol: TCP}
            - {name: health, containerPort: 8081, protocol: TCP}
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          image: "localhost/weir:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # New connections arrive until every node has dropped the pod from its Service.
            preStop: {sleep: {seconds: 5}}
          env:
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            - name: WEIR_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: weir-redis, key: password}
---
# Source: weir/templates/operator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-operator
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weir
        app.kubernetes.io/component: operator
    spec:
      serviceAccountName: weir-operator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: weir
                    app.kubernetes.io/component: operator
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: weir
                    app.kubernetes.io/component: operator
      containers:
        - name: operator
          command: [/weir-operator]
          args:
            - --namespace=weir-system
            - --enforce=true
            - --certificate-lifetime=2160h
            - --node-agent=false
            - "--image=localhost/weir:dev"
            - --image-pull-policy=IfNotPresent
            - --redis-secret=weir-redis
          ports:
            - {name: webhook, containerPort: 9443, protocol: TCP}
            - {name: metrics, containerPort: 8080, protocol: TCP}
            - {name: health, containerPort: 8081, protocol: TCP}
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 20m
              memory: 128Mi
          image: "localhost/weir:dev"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle:
            # New connections arrive until every node has dropped the pod from its Service.
            preStop: {sleep: {seconds: 5}}
          env:
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
---
# Source: weir/templates/redis.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-redis
  namespace: "weir-system"
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: redis
spec:
  replicas: 1
  # Two at once would each admit the whole count.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: weir
      app.kubernetes.io/component: redis
  template:
    metadata:
      labels:
        app.kubernetes.io/name: weir
        app.kubernetes.io/component: redis
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: redis
          image: "redis:8.2-alpine"
          command: [redis-server]
          args: [
            --requirepass, $(REDISCLI_AUTH),
            --dir, /data, --appendonly, "yes", --save, "",
            --maxmemory, 512mb, --maxmemory-policy, noeviction,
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
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: weir-redis}
---
# Source: weir/templates/webhooks.yaml
# The API server itself picks the labelled pods, so all others start while the operator is down.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: weir
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
webhooks:
  - name: namespace.inject.weir.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service: {name: weir-operator, namespace: "weir-system", port: 443, path: /inject}
    # Containers that later webhooks add have probes too.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: weir.dev/inject, operator: In, values: [enabled]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["weir-system"]}
    objectSelector:
      matchExpressions:
        - {key: weir.dev/inject, operator: NotIn, values: [disabled]}
  - name: pod.inject.weir.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service: {name: weir-operator, namespace: "weir-system", port: 443, path: /inject}
    # Containers that later webhooks add have probes too.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: weir.dev/inject, operator: NotIn, values: [enabled]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["weir-system"]}
    objectSelector:
      matchExpressions:
        - {key: weir.dev/inject, operator: In, values: [enabled]}
  # Answers the CLI.
  - name: calls.weir.dev
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service: {name: weir-operator, namespace: "weir-system", port: 443, path: /call}
    rules:
      - {apiGroups: [weir.dev], apiVersions: [v1alpha1], resources: [ratelimitqueries, ratelimitactions], operations: [CREATE], scope: Namespaced}
---
# Source: weir/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: weir
  labels:
    app.kubernetes.io/name: weir
    app.kubernetes.io/component: operator
webhooks:
  - name: policies.weir.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    clientConfig:
      service: {name: weir-operator, namespace: "weir-system", port: 443, path: /validate}
    rules:
      - {apiGroups: [weir.dev], apiVersions: [v1alpha1], resources: [ratelimitpolicies], operations: [CREATE, UPDATE], scope: Namespaced}
