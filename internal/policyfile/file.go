package policyfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// maxFileBytes leaves room for a whole cluster's rendered manifests.
const maxFileBytes = 16 << 20

// File is a file's text in UTF-8, and the name to report it by.
type File struct {
	Name string
	Text []byte
}

// Expand replaces each directory in paths with the YAML and JSON files below it, and lists
// no file twice. It leaves out hidden entries, such as an editor's or a mounted ConfigMap's.
func Expand(paths []string) ([]string, error) {
	var names []string
	for _, path := range paths {
		if info, err := os.Stat(path); path == Stdin || err != nil || !info.IsDir() {
			names = append(names, filepath.Clean(path))
			continue
		}
		err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
			if hidden && entry.IsDir() {
				return fs.SkipDir
			}
			if !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)) {
				names = append(names, filepath.Join(path, name))
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", path, err)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Read reads one file, or standard input, in the encodings that kubectl does.
func Read(name string) (File, error) {
	source := os.Stdin
	if name == Stdin {
		name = "stdin"
	} else {
		var err error
		if source, err = os.Open(name); err != nil {
			return File{}, err
		}
		defer source.Close()
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if err != nil {
		return File{}, err
	}
	if len(text) > maxFileBytes {
		return File{}, fmt.Errorf("%s is over %d MiB: put the policies in smaller files", name, maxFileBytes>>20)
	}
	return File{name, text}, nil
}
