package webhook

import (
	"context"
	"encoding/json"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"weir.dev/weir/internal/snapshot"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	must(t, err)
	return raw
}

func decodePod(t *testing.T, raw []byte) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	must(t, json.Unmarshal(raw, &pod))
	return &pod
}

// newConfig is an installation with the namespace "prod", which has the metadata, and other objects.
func newConfig(namespace metav1.ObjectMeta, objects ...client.Object) Config {
	namespace.Name = "prod"
	return Config{
		Image:    "localhost/weir:test",
		Limiterd: "weir-limiterd.weir-system.svc:7443",
		Reader:   fake.NewClientBuilder().WithObjects(append(objects, &corev1.Namespace{ObjectMeta: namespace})...).Build(),
		Assignment: func(context.Context, *corev1.Pod) (snapshot.Assignment, error) {
			return snapshot.Assignment{Services: []snapshot.Service{{Name: "shop"}}}, nil
		},
		CABundle: func() ([]byte, error) { return []byte("PEM"), nil },
	}
}

// admit creates the pod through the webhook, and applies its patch as the API server does.
func admit(t *testing.T, config Config, pod []byte) ([]byte, admission.Response) {
	t.Helper()
	response := NewInjector(config).Handle(t.Context(), admission.Request{AdmissionRequest: admissionv1.AdmissionRequest{
		Operation: admissionv1.Create, Namespace: "prod", Object: runtime.RawExtension{Raw: pod},
	}})
	if len(response.Patch) == 0 {
		return pod, response
	}
	operations, err := jsonpatch.DecodePatch(response.Patch)
	must(t, err)
	patched, err := operations.Apply(pod)
	must(t, err)
	return patched, response
}

// injected returns the pod, given in YAML, with its sidecar.
func injected(t *testing.T, config Config, pod string) *corev1.Pod {
	t.Helper()
	patched, response := admit(t, config, toJSON(t, pod))
	result := decodePod(t, patched)
	if !response.Allowed || !Injected(result) {
		t.Fatalf("the pod got no sidecar: %+v", response.Result)
	}
	return result
}
