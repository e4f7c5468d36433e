package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func program(t *testing.T, name string, mode os.FileMode, modified time.Time) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := errors.Join(os.WriteFile(path, []byte("code of "+name), mode), os.Chtimes(path, modified, modified)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestArchiveDependsOnlyOnTheProgramsContent(t *testing.T) {
	build := func(programs ...string) []byte {
		output := filepath.Join(t.TempDir(), "image.tar")
		if err := run(append([]string{"-name", "localhost/weir:dev", "-output", output}, programs...), io.Discard); err != nil {
			t.Fatal(err)
		}
		return must(os.ReadFile(output))
	}
	first := build(program(t, "weir", 0o700, time.Unix(1e9, 0)))
	if !bytes.Equal(first, build(program(t, "weir", 0o755, time.Now()))) {
		t.Error("a program's folder, mode or time changed the archive")
	}
	if bytes.Equal(first, build(program(t, "limiterd", 0o700, time.Unix(1e9, 0)))) {
		t.Error("another program gave the same archive")
	}
}

func TestPushedImageCanBePulled(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	var printed strings.Builder
	args := []string{"-name", server.Listener.Addr().String() + "/weir:1", "-arch", "arm64", "-push", program(t, "weir", 0o600, time.Now())}
	if err := run(args, &printed); err != nil {
		t.Fatal(err)
	}

	image := must(remote.Image(must(name.ParseReference(strings.TrimSpace(printed.String())))))
	if err := validate.Image(image); err != nil {
		t.Fatal(err)
	}
	if config := must(image.ConfigFile()); config.Architecture != "arm64" || config.Config.User != "65532:65532" {
		t.Errorf("image is for %s and runs as %q, want arm64 and 65532:65532", config.Architecture, config.Config.User)
	}
	files, modes := map[string][]byte{}, map[string]int64{}
	archive := tar.NewReader(mutate.Extract(image))
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		files[header.Name], modes[header.Name] = must(io.ReadAll(archive)), header.Mode
	}
	if string(files["weir"]) != "code of weir" || modes["weir"] != 0o755 {
		t.Errorf("/weir holds %q with mode %o", files["weir"], modes["weir"])
	}
	if !x509.NewCertPool().AppendCertsFromPEM(files[rootsPath]) {
		t.Error("the image has no root certificates")
	}
}
