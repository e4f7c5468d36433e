// Package crd holds the CustomResourceDefinition that `make generate` writes.
package crd

import _ "embed"

// RateLimitPolicy is the definition, in YAML.
//
//go:embed weir.dev_ratelimitpolicies.yaml
var RateLimitPolicy []byte
