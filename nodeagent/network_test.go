package nodeagent

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAgentEntersOnlyTheContainersOwnNetwork(t *testing.T) {
	id, other := strings.Repeat("ab", 32), strings.Repeat("cd", 32)
	for name, test := range map[string]struct {
		cgroup, container string
		hostNetwork, want bool
	}{
		"containerd, cgroupfs":      {cgroup: "4:memory:/kubepods/pod1/" + id + "\n0::/", container: id, want: true},
		"containerd, systemd":       {cgroup: "0::/../../pod1.slice/cri-containerd-" + id + ".scope", container: id, want: true},
		"CRI-O with crun":           {cgroup: "0::/pod1.slice/crio-" + id + ".scope/container", container: id, want: true},
		"CRI-O's monitor":           {cgroup: "0::/pod1.slice/crio-conmon-" + id + ".scope", container: id, hostNetwork: true},
		"another container":         {cgroup: "0::/kubepods/pod1/" + other, container: id},
		"an id that is only a part": {cgroup: "0::/kubepods/pod1/" + id, container: id[32:]},
		"an id that is a pattern":   {cgroup: "0::/kubepods/pod1/" + id, container: ".*"},
	} {
		proc := t.TempDir()
		host, pod := filepath.Join(proc, "1/ns/net"), filepath.Join(proc, "42/ns/net")
		err := errors.Join(os.MkdirAll(filepath.Dir(host), 0o700), os.MkdirAll(filepath.Dir(pod), 0o700),
			os.WriteFile(host, []byte("host"), 0o600), os.WriteFile(filepath.Join(proc, "42/cgroup"), []byte(test.cgroup+"\n"), 0o600))
		if test.hostNetwork {
			err = errors.Join(err, os.Link(host, pod))
		} else {
			err = errors.Join(err, os.WriteFile(pod, []byte("pod"), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
		namespace, err := networkOf(proc, test.container)
		if (err == nil) != test.want {
			t.Errorf("%s: got the error %v", name, err)
		} else if test.want {
			if opened, _ := io.ReadAll(namespace); string(opened) != "pod" {
				t.Errorf("%s: opened the network %q", name, opened)
			}
			namespace.Close()
		}
	}
}
