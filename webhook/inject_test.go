package webhook

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/pod/stamp"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const plainPod = `{metadata: {name: shop}, spec: {containers: [{name: shop}]}}`

func TestInjectionMatchesGoldenFilesAndIsIdempotent(t *testing.T) {
	config := newConfig(metav1.ObjectMeta{})
	config.ImagePullSecrets = []string{"own", "registry"}
	for _, name := range []string{"plain", "probes", "crowded"} {
		t.Run(name, func(t *testing.T) {
			input, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
			must(t, err)
			patched, _ := admit(t, config, toJSON(t, string(input)))
			if _, again := admit(t, config, patched); !again.Allowed || len(again.Patches) > 0 {
				t.Errorf("a second injection gave %+v and the patch %+v", again.Result, again.Patches)
			}

			pod := decodePod(t, patched)
			settings, err := SettingsOf(pod)
			must(t, err)
			// One is random, and the other's bytes depend on the release of Go.
			steady := strings.NewReplacer(settings.Secret, "SECRET", pod.Annotations[assignmentAnnotation], "PACKED").Replace(string(patched))
			got, err := yaml.JSONToYAML([]byte(steady))
			must(t, err)
			golden := filepath.Join("testdata", name+".golden.yaml")
			if *update {
				must(t, os.WriteFile(golden, got, 0o644))
			}
			want, err := os.ReadFile(golden)
			must(t, err)
			if diff := cmp.Diff(string(want), string(got)); diff != "" {
				t.Errorf("%s differs; if that is meant, run with -update:\n%s", golden, diff)
			}
		})
	}
}

func TestEachPodHasItsOwnSecretAndItsPolicies(t *testing.T) {
	config := newConfig(metav1.ObjectMeta{})
	pod := injected(t, config, plainPod)
	first, _ := SettingsOf(pod)
	second, _ := SettingsOf(injected(t, config, plainPod))
	if first.Secret == second.Secret {
		t.Errorf("two pods share the secret %q", first.Secret)
	}
	stamped, err := stamp.DecodeAssignment(pod.Annotations[assignmentAnnotation])
	must(t, err)
	if want, _ := config.Assignment(t.Context(), pod); !reflect.DeepEqual(*stamped, want) {
		t.Errorf("the pod carries %+v, want %+v", stamped, want)
	}
}

func TestPoliciesTooLargeToStampLeaveAWarning(t *testing.T) {
	config := newConfig(metav1.ObjectMeta{})
	crowded := `{metadata: {annotations: {big: ` + strings.Repeat("x", 256<<10-150) + `}}, spec: {containers: [{name: shop}]}}`
	for pod, services := range map[string]int{plainPod: 5000, crowded: 1} {
		var large snapshot.Assignment
		for range services {
			large.Services = append(large.Services, snapshot.Service{Name: rand.Text()})
		}
		config.Assignment = func(context.Context, *corev1.Pod) (snapshot.Assignment, error) { return large, nil }
		patched, response := admit(t, config, toJSON(t, pod))
		if result := decodePod(t, patched); !Injected(result) || result.Annotations[assignmentAnnotation] != "" || len(response.Warnings) != 1 {
			t.Errorf("with %d Services: injected %t, warnings %q", services, Injected(result), response.Warnings)
		}
	}
}

func TestContainersOfLaterWebhooksAreCovered(t *testing.T) {
	config := newConfig(metav1.ObjectMeta{})
	pod := injected(t, config, plainPod)
	probed := func(name string) corev1.Container {
		tcp := corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(9000)}}
		return corev1.Container{Name: name, StartupProbe: &corev1.Probe{ProbeHandler: tcp}}
	}
	pod.Spec.InitContainers = append([]corev1.Container{probed("ahead")}, pod.Spec.InitContainers...)
	pod.Spec.Containers = append(pod.Spec.Containers, probed("added"))
	raw, _ := json.Marshal(pod)
	again := injected(t, config, string(raw))
	settings, err := SettingsOf(again)
	must(t, err)
	if len(settings.Probes) != 1 || settings.Probes["added/startupProbe"].Port != 9000 || again.Spec.Containers[1].StartupProbe.HTTPGet == nil {
		t.Errorf("the added container's probe was not adopted: %+v", settings.Probes)
	}
	if again.Spec.InitContainers[0].StartupProbe.TCPSocket == nil {
		t.Error("a container that starts before the sidecar is probed through it")
	}

	pod.Spec.Containers[1].Ports = []corev1.ContainerPort{{ContainerPort: defaultProxyPort}}
	raw, _ = json.Marshal(pod)
	if _, response := admit(t, config, raw); response.Allowed || !strings.Contains(response.Result.Message, proxyPortAnnotation) {
		t.Errorf("a later container on the sidecar's port got %+v", response.Result)
	}
}

func TestPodsThatCannotHaveTheSidecarStartWithout(t *testing.T) {
	for pod, warning := range map[string]string{
		`metadata: {labels: {weir.dev/inject: disabled}}`:           "",
		`spec: {hostNetwork: true}`:                                 "remove spec.hostNetwork",
		`spec: {os: {name: windows}}`:                               "only on Linux",
		`spec: {nodeSelector: {kubernetes.io/os: windows}}`:         "only on Linux",
		`metadata: {annotations: {kubernetes.io/config.mirror: x}}`: "static pod",
		`spec: {initContainers: [{name: istio-proxy}]}`:             "mesh",
		`spec: {containers: [{name: linkerd-proxy}]}`:               "mesh",
	} {
		_, response := admit(t, newConfig(metav1.ObjectMeta{}), toJSON(t, pod))
		said := strings.Join(response.Warnings, "")
		if !response.Allowed || len(response.Patches) > 0 || !strings.Contains(said, warning) || (said == "") != (warning == "") {
			t.Errorf("%s: allowed %t with %d changes and the warning %q", pod, response.Allowed, len(response.Patches), said)
		}
	}
}

func TestInjectionFailsClosed(t *testing.T) {
	config := newConfig(metav1.ObjectMeta{})
	config.Assignment = func(context.Context, *corev1.Pod) (snapshot.Assignment, error) {
		return snapshot.Assignment{}, errors.New("still starting")
	}
	if _, response := admit(t, config, toJSON(t, plainPod)); response.Allowed {
		t.Error("a pod was let in with its policies unknown")
	}
}
