// Package project checks the repository as a whole: what may import what, and the policies in its docs.
package project

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module   = "weir.dev/weir/"
	repoRoot = "../.."
)

// layers runs from top to bottom. A package belongs to the longest entry that its path starts
// with, and imports only from that entry and those below it.
var layers = []string{
	"test", "hack", "bench",
	"cmd",
	"internal/cli",
	"internal/dryrun",
	"internal/accesslog",
	"controllers",
	"nodeagent",
	"webhook",
	"limiterd",
	"limiterd/store",
	"lua",
	"sidecar",
	"sidecar/h1", "sidecar/h2",
	"sidecar/link",
	"sidecar/decide",
	"sidecar/match",
	"sidecar/quota",
	"sidecar/socket", "sidecar/budget",
	"internal/nonblock",
	"internal/certs",
	"internal/redirect",
	"internal/policyfile",
	"internal/compile",
	"internal/busiest",
	"internal/oncall",
	"internal/wire",
	"internal/snapshot",
	"config/crd",
	"api",
}

type goPackage struct {
	ImportPath    string
	Imports, Deps []string
}

// packages lists the module as it is built for the image, without its tests.
func packages(t *testing.T) (all []goPackage) {
	t.Helper()
	command := exec.Command("go", "list", "-json=ImportPath,Imports,Deps", "./...")
	command.Dir, command.Env, command.Stderr = repoRoot, append(os.Environ(), "GOOS=linux"), t.Output()
	out, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		all = append(all, p)
	}
	return all
}

func within(path, tree string) bool { return strings.HasPrefix(path+"/", tree+"/") }

func layerOf(path string) int {
	best := -1
	for i, layer := range layers {
		if within(path, module+layer) && (best < 0 || len(layer) > len(layers[best])) {
			best = i
		}
	}
	return best
}

func TestPackagesImportOnlyDownwards(t *testing.T) {
	for _, p := range packages(t) {
		own := layerOf(p.ImportPath)
		if own < 0 {
			t.Errorf("%s is in no layer: add it to the list", p.ImportPath)
		}
		for _, imported := range p.Imports {
			if layer := layerOf(imported); layer >= 0 && layer < own {
				t.Errorf("%s imports %s, which is above it", p.ImportPath, imported)
			}
		}
	}
}

func TestSidecarLinksNoLargeClient(t *testing.T) {
	all := packages(t)
	if !slices.ContainsFunc(all, func(p goPackage) bool { return p.ImportPath == module+"cmd/weir-sidecar" }) {
		t.Fatal("cmd/weir-sidecar is gone")
	}
	for _, p := range all {
		if !within(p.ImportPath, module+"sidecar") && p.ImportPath != module+"cmd/weir-sidecar" {
			continue
		}
		for _, banned := range []string{"k8s.io/client-go", "github.com/redis/go-redis", "google.golang.org/grpc"} {
			if slices.ContainsFunc(p.Deps, func(dep string) bool { return within(dep, banned) }) {
				t.Errorf("%s depends on %s, which would cost memory in every pod", p.ImportPath, banned)
			}
		}
	}
}

func TestOnlyTheStoreImportsRedis(t *testing.T) {
	var importers []string
	for _, p := range packages(t) {
		if !within(p.ImportPath, module+"test") && slices.ContainsFunc(p.Imports, func(imported string) bool { return within(imported, "github.com/redis/go-redis") }) {
			importers = append(importers, p.ImportPath)
		}
	}
	if want := []string{module + "limiterd/store"}; !slices.Equal(importers, want) {
		t.Errorf("go-redis is imported by %q, want only %q: key names and retry rules live there", importers, want)
	}
}
