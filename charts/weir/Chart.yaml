apiVersion: v2
name: weir
description: Cluster-wide rate limits for any HTTP or gRPC Service
type: application
version: 0.1.0
# Native sidecars, and the sleep action of a preStop hook.
kubeVersion: ">=1.30.0-0"
