# The image that `make push IMG=NAME` built. It holds all of Weir's programs. Required.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets. Each must exist in Weir's namespace and in every injected one.
imagePullSecrets: []

# false makes every sidecar pass everything.
enforce: true

# How long each certificate is valid. It is renewed after a third of that.
certificateLifetime: 2160h

# These place the operator, limiterd and Redis.
priorityClassName: ""
nodeSelector: {}
tolerations: []

operator:
  replicas: 2
  resources:
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 512Mi}

limiterd:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

sidecar:
  # Each figure here replaces a default: requests of 10m and 32Mi, and a memory limit of 384Mi.
  resources: {}

redis:
  # A Redis of your own: redis://[USER:PASSWORD@]HOST:PORT, or rediss:// for TLS. See docs/redis.md for Sentinel and Cluster.
  url: ""
  # Or the name of a Secret in Weir's namespace that has that URL under the key `url`.
  urlSecret: ""
  # Further Secrets for that Redis. Each of these Secrets may hold username, password, ca.crt, tls.crt and tls.key.
  secrets: []
  # What each key starts with. Installations that share a Redis need one each.
  prefix: "weir:"

  # The rest describes the Redis that the chart runs if neither is given.
  image: redis:8.2-alpine
  # Keep this at half the memory limit: rewriting the append-only file can take as much again.
  maxMemory: 512mb
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  volume:
    # false uses an emptyDir, which loses the counters whenever Redis's pod is replaced.
    persistent: true
    size: 4Gi
    # The cluster's default class, if empty.
    storageClassName: ""

# Installs the redirect for pods whose Pod Security level forbids NET_ADMIN.
nodeAgent:
  enabled: false
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}

networkPolicies:
  # Lets only the intended callers into Weir's pods.
  enabled: false

monitoring:
  # A PodMonitor and a PrometheusRule, which need the Prometheus Operator's CRDs.
  enabled: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # The labels by which your Prometheus selects monitors and rules.
  labels: {}

crd:
  # false leaves the CRD to you: apply config/crd.
  install: true
