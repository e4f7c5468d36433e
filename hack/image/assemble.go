package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	user      = "65532:65532"
	rootsPath = "etc/ssl/certs/ca-certificates.crt"
)

// assemble gives each program a layer of its own, so that a push skips those that have not changed.
func assemble(arch string, programs []string) (v1.Image, error) {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{User: user, Env: []string{"PATH=/"}, Cmd: []string{"/weir"}},
	})
	if err != nil {
		return nil, err
	}
	if image, err = addFile(image, rootsPath, 0o644, publicRoots()); err != nil {
		return nil, err
	}
	for _, program := range slices.Sorted(slices.Values(programs)) {
		content, err := os.ReadFile(program)
		if err != nil {
			return nil, err
		}
		if image, err = addFile(image, filepath.Base(program), 0o755, content); err != nil {
			return nil, fmt.Errorf("adding %s: %w", program, err)
		}
	}
	return image, nil
}

// publicRoots lets the programs fetch a JWKS and reach a managed Redis over TLS. It leaves
// out the roots that are trusted only on conditions, which a PEM file cannot state.
func publicRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}

func addFile(image v1.Image, path string, mode int64, content []byte) (v1.Image, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Name: path, Mode: mode, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := w.Write(content); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	}, tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}
