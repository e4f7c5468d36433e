//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// runsOnTheNode is true on hack/cluster, where the tests share the node's programs and container runtime.
func runsOnTheNode(t *testing.T) bool {
	t.Helper()
	name, err := os.Hostname()
	must(t, err)
	err = kube.Get(t.Context(), client.ObjectKey{Name: name}, &corev1.Node{})
	must(t, client.IgnoreNotFound(err))
	return err == nil
}

func needTheNode(t *testing.T) {
	t.Helper()
	if !runsOnTheNode(t) {
		t.Skip("this test needs hack/cluster")
	}
}

func containerRuntime(t *testing.T, args ...string) string {
	t.Helper()
	out, err := run("", "ctr", append([]string{"--namespace", "k8s.io"}, args...)...)
	must(t, err)
	return strings.TrimSpace(out)
}

func killContainer(t *testing.T, id string) {
	t.Helper()
	containerRuntime(t, "tasks", "kill", "--signal", "KILL", strings.TrimPrefix(id, "containerd://"))
}

func killSandbox(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	filter := fmt.Sprintf(`labels."io.kubernetes.pod.uid"==%s,labels."io.cri-containerd.kind"==sandbox`, pod.UID)
	killContainer(t, containerRuntime(t, "containers", "list", "--quiet", filter))
}

// withNodePrograms has the pod's first container run a shell script, with this machine's /usr and the given programs.
func withNodePrograms(spec *corev1.PodSpec, script string, programs ...string) {
	container := &spec.Containers[0]
	container.Image, container.Command = "localhost/busybox:1", []string{"sh", "-ec", "PATH=$PATH:/usr/bin:/usr/sbin; cd /tmp\n" + script}
	spec.TerminationGracePeriodSeconds = new(int64(1)) // A shell as the first process ignores SIGTERM.
	for i, path := range append(programs, "/usr", "/lib", "/lib64") {
		name := fmt.Sprint("node-", i)
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: true})
	}
}

// freezeAPIServer stops that of hack/cluster, whose processes are the only ones that the tests can see.
func freezeAPIServer(t *testing.T) (thaw func()) {
	t.Helper()
	out, err := run("", "pgrep", "--exact", "--ns", strconv.Itoa(os.Getpid()), "--nslist", "pid,net", "kube-apiserver")
	must(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(out))
	must(t, err)
	thaw = sync.OnceFunc(func() { must(t, syscall.Kill(pid, syscall.SIGCONT)) })
	t.Cleanup(thaw)
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	return thaw
}

// pauseContainers freezes the first container of each pod.
func pauseContainers(t *testing.T, pods []corev1.Pod) (resume func()) {
	t.Helper()
	each := func(verb string) {
		for _, pod := range pods {
			containerRuntime(t, "tasks", verb, strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://"))
		}
	}
	resume = sync.OnceFunc(func() { each("resume") })
	t.Cleanup(resume)
	each("pause")
	return resume
}
