// Package project checks the repository as a whole: what may import what, and the policies in its docs.
package project

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	module   = "weir.dev/weir/"
	repoRoot = "../.."
)

// documentedRows returns the row of each tree in the architecture page's table of packages, from the top.
func documentedRows(t *testing.T) map[string]int {
	t.Helper()
	page, err := os.ReadFile(repoRoot + "/docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]int{}
	for row, found := range regexp.MustCompile("(?m)^\\| `([^|]*)` \\|").FindAllSubmatch(page, -1) {
		for tree := range strings.SplitSeq(string(found[1]), "`, `") {
			rows[module+tree] = row
		}
	}
	return rows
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

// treeOf returns the longest of the trees that holds the package, or "" if none does.
func treeOf(rows map[string]int, path string) (best string) {
	for tree := range rows {
		if within(path, tree) && len(tree) > len(best) {
			best = tree
		}
	}
	return best
}

func TestPackagesImportAsTheArchitecturePageSays(t *testing.T) {
	rows, used := documentedRows(t), map[string]bool{}
	for _, p := range packages(t) {
		own := treeOf(rows, p.ImportPath)
		if own == "" {
			t.Errorf("%s is in no row of docs/architecture.md", p.ImportPath)
		}
		used[own] = true
		for _, imported := range p.Imports {
			if other := treeOf(rows, imported); other != "" && other != own && rows[other] <= rows[own] {
				t.Errorf("%s imports %s, which is not below it", p.ImportPath, imported)
			}
		}
	}
	for tree := range rows {
		if !used[tree] {
			t.Errorf("docs/architecture.md names %s, which has no package", tree)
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
