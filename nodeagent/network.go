package nodeagent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"
)

// A shorter id could match the cgroup of another container.
var containerID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// networkOf opens a container's network namespace. Every runtime names a
// container's cgroup after its id, so this needs no runtime's socket.
func networkOf(proc, container string) (*os.File, error) {
	if !containerID.MatchString(container) {
		return nil, fmt.Errorf("%q is not a container's id", container)
	}
	host, err := os.Stat(filepath.Join(proc, "1/ns/net"))
	if err != nil {
		return nil, fmt.Errorf("cannot tell the node's own network, which needs SYS_PTRACE: %w", err)
	}
	processes, err := filepath.Glob(filepath.Join(proc, "[0-9]*"))
	if err != nil {
		return nil, err
	}
	inContainer := regexp.MustCompile(`(?m)[/:-]` + container + `(\.scope)?(/container)?$`)
	for _, process := range processes {
		namespace := networkIf(process, inContainer)
		if namespace == nil {
			continue
		}
		// CRI-O's monitor has the id in its cgroup too, but runs on the node's network.
		if info, err := namespace.Stat(); err == nil && !os.SameFile(info, host) {
			return namespace, nil
		}
		_ = namespace.Close()
	}
	return nil, fmt.Errorf("container %s has no process outside the node's network; the agent needs hostPID, "+
		"and a runtime that runs containers on the node's kernel", container)
}

// networkIf opens the network namespace of a process that is still there and has a matching cgroup.
func networkIf(process string, cgroup *regexp.Regexp) *os.File {
	// Both files are opened through one handle, which a later process with the same number does not inherit.
	dir, err := os.Open(process)
	if err != nil {
		return nil
	}
	defer dir.Close()
	groups := openAt(dir, "cgroup")
	if groups == nil {
		return nil
	}
	defer groups.Close()
	if text, err := io.ReadAll(groups); err != nil || !cgroup.Match(text) {
		return nil
	}
	return openAt(dir, "ns/net")
}

func openAt(dir *os.File, name string) *os.File {
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), filepath.Join(dir.Name(), name))
}
