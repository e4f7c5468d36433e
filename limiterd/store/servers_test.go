//go:build integration

package store

import (
	"testing"

	"weir.dev/weir/test/redistest"
)

func init() {
	backends["redis"] = func(t *testing.T) string { return redistest.Start(t).URL() }
	backends["valkey"] = func(t *testing.T) string { return redistest.StartProgram(t, "valkey-server").URL() }
}
