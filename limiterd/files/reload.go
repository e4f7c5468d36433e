package files

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"weir.dev/weir/internal/policyfile"
)

// Polling sees edits, renames and swapped links alike, on any file system. Files must look
// the same on two polls in a row, so that one being written is not read half way.
const pollInterval = 200 * time.Millisecond

// Run reloads the files after each edit until ctx ends. While they have a fault, the last good content stays in force.
func (d *Directory) Run(ctx context.Context) {
	w := watcher{Directory: d, seen: d.current.Load().listing, settled: true}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.poll()
		case <-ctx.Done():
			return
		}
	}
}

type watcher struct {
	*Directory
	// seen is the previous poll's listing, which is settled once it has been loaded or refused.
	seen    listing
	settled bool
}

func (w *watcher) poll() {
	found, err := list(w.paths)
	if !found.same(w.seen) {
		w.seen, w.settled = found, false
		return
	}
	if w.settled {
		return
	}
	current := w.current.Load()
	var next *version
	if err == nil {
		next, err = current.next(found)
	}
	if after, _ := list(w.paths); !after.same(found) {
		return
	}
	w.settled = true
	if err != nil {
		w.refuse(err)
		return
	}
	w.current.Store(next)
	close(current.replaced)
	w.log.Info("reloaded the policies")
}

func (w *watcher) refuse(err error) {
	const message = "keeping the last good policies"
	var faults policyfile.Faults
	if !errors.As(err, &faults) {
		w.log.Error(message, "fault", err)
	}
	for _, fault := range faults {
		w.log.Error(message, "fault", fault.String())
	}
}

// next reads the files that are found now.
func (v *version) next(found listing) (*version, error) {
	next := &version{files: map[string]policyfile.File{}, listing: found, replaced: make(chan struct{})}
	var files []policyfile.File
	for _, name := range slices.Sorted(maps.Keys(found)) {
		file, known := v.files[name]
		if !known || found[name] != nil {
			hadText := len(file.Text) > 0
			var err error
			if file, err = policyfile.Read(name); err != nil {
				return nil, err
			}
			// A shell empties a file long before a slow command fills it.
			if hadText && len(file.Text) == 0 {
				return nil, fmt.Errorf("%s is empty, as if still being written: to drop its policies, leave a comment in it", name)
			}
		}
		next.files[name] = file
		files = append(files, file)
	}
	set, err := policyfile.Parse(files...)
	if err != nil {
		return nil, err
	}
	next.services = set.Services
	return next, nil
}

// listing describes each file. A pipe, which can be read only once, has no description.
type listing map[string]os.FileInfo

func list(paths []string) (listing, error) {
	names, err := policyfile.Expand(paths)
	if err != nil {
		return nil, err
	}
	found := listing{}
	for _, name := range names {
		found[name] = nil
		if name == policyfile.Stdin {
			continue
		}
		info, err := os.Stat(name)
		if err != nil {
			return nil, err
		}
		if info.Mode().IsRegular() {
			found[name] = info
		}
	}
	return found, nil
}

func (l listing) same(other listing) bool {
	return maps.EqualFunc(l, other, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}
