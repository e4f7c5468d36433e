package webhook

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"weir.dev/weir/api/v1alpha1"
)

func TestPolicyAdmission(t *testing.T) {
	policy := func(name, limit string) []byte {
		return toJSON(t, fmt.Sprintf(`{apiVersion: weir.dev/v1alpha1, kind: RateLimitPolicy, metadata: {name: %s, namespace: prod},
  spec: {targetRefs: [{name: shop}], routes: [{name: all, path: "/*", limits: [{period: 1s, %s}]}]}}`, name, limit))
	}
	const bucket, unsaidAddress = "keyType: Key, key: shared, algorithm: TokenBucket, ", "keyType: RouteIP, count: 1"
	var stored v1alpha1.RateLimitPolicy
	must(t, json.Unmarshal(policy("stored", bucket+"count: 5"), &stored))
	scheme := runtime.NewScheme()
	must(t, v1alpha1.AddToScheme(scheme))
	validator := NewValidator(fake.NewClientBuilder().WithScheme(scheme).WithObjects(&stored).Build())

	for name, test := range map[string]struct {
		before, after []byte
		refusal       string
	}{
		"a good policy":                       {nil, policy("new", bucket+"count: 5"), ""},
		"one that does not compile":           {nil, policy("new", unsaidAddress), "spec.clientIP"},
		"one at odds with another":            {nil, policy("new", bucket+"count: 6"), "stored"},
		"an edit, at odds only with itself":   {policy("stored", bucket+"count: 5"), policy("stored", bucket+"count: 6"), ""},
		"an edit that breaks it":              {policy("stored", bucket+"count: 5"), policy("stored", unsaidAddress), "spec.clientIP"},
		"an update that leaves a fault alone": {policy("old", unsaidAddress), policy("old", unsaidAddress), ""},
	} {
		request := admissionv1.AdmissionRequest{Operation: admissionv1.Create, Namespace: "prod", Object: runtime.RawExtension{Raw: test.after}}
		if test.before != nil {
			request.Operation, request.OldObject.Raw = admissionv1.Update, test.before
		}
		response := validator.Handle(t.Context(), admission.Request{AdmissionRequest: request})
		if response.Allowed != (test.refusal == "") || !strings.Contains(response.Result.Message, test.refusal) {
			t.Errorf("%s: got %+v, want the refusal %q", name, response.Result, test.refusal)
		}
	}
}
