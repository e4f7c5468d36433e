package pod

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/pod/stamp"
)

// savedFile is plain JSON: a compressor would cost every idle sidecar a megabyte.
const savedFile = "assignment.json"

// lastAssignment returns what an earlier run of this sidecar saved, or else what
// the webhook stamped, or nil if only limiterd can say what to enforce.
func (s Sidecar) lastAssignment() *snapshot.Assignment {
	saved, err := s.readSaved()
	if err == nil {
		return saved
	}
	if !errors.Is(err, fs.ErrNotExist) {
		s.Log.Warn("cannot read the saved policies, so starting from the pod's first ones", "error", err)
	}
	stamped, err := s.readStamped()
	if err != nil {
		s.Log.Warn("the pod carries no policies, so it waits for limiterd", "error", err)
	}
	return stamped
}

func (s Sidecar) readSaved() (*snapshot.Assignment, error) {
	text, err := os.ReadFile(filepath.Join(s.StateDir, savedFile))
	if err != nil {
		return nil, err
	}
	var saved snapshot.Assignment
	return &saved, json.Unmarshal(text, &saved)
}

func (s Sidecar) readStamped() (*snapshot.Assignment, error) {
	text, err := os.ReadFile(filepath.Join(s.GivenDir, stamp.AssignmentFile))
	if err != nil {
		return nil, err
	}
	return stamp.DecodeAssignment(string(text))
}

// startSaving returns a function that has an assignment saved, without its one caller waiting for the disk.
func (s Sidecar) startSaving(ctx context.Context) func(snapshot.Assignment) {
	latest := make(chan snapshot.Assignment, 1)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case assignment := <-latest:
				if err := s.save(assignment); err != nil {
					s.Log.Warn("cannot save the policies, so a restart without limiterd would use older ones", "error", err)
				}
			}
		}
	}()
	return func(assignment snapshot.Assignment) {
		select {
		case <-latest:
		default:
		}
		latest <- assignment
	}
}

func (s Sidecar) save(assignment snapshot.Assignment) error {
	text, _ := json.Marshal(assignment) // Plain data always encodes.
	path := filepath.Join(s.StateDir, savedFile)
	if err := os.WriteFile(path+".new", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
