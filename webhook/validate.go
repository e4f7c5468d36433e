package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/compile"
)

// NewValidator returns the handler for the creation and update of policies. The
// reader must be allowed to list them.
func NewValidator(reader client.Reader) *admission.Webhook {
	return &admission.Webhook{Handler: validator{reader}}
}

type validator struct{ reader client.Reader }

func (v validator) Handle(ctx context.Context, request admission.Request) admission.Response {
	var policy, before v1alpha1.RateLimitPolicy
	if err := json.Unmarshal(request.Object.Raw, &policy); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if request.Operation == admissionv1.Update {
		if err := json.Unmarshal(request.OldObject.Raw, &before); err != nil {
			return admission.Errored(http.StatusBadRequest, err)
		}
		// A faulty policy that is already stored must still take labels and lose finalizers.
		if equality.Semantic.DeepEqual(policy.Spec, before.Spec) {
			return admission.Allowed("")
		}
	}
	faults := compile.Validate(&policy)
	if len(faults) == 0 {
		var all v1alpha1.RateLimitPolicyList
		if err := v.reader.List(ctx, &all, client.InNamespace(request.Namespace)); err != nil {
			return admission.Errored(http.StatusInternalServerError, fmt.Errorf("cannot list the namespace's policies: %w", err))
		}
		faults = compile.Conflicts(&policy, all.Items)
	}
	if len(faults) == 0 {
		return admission.Allowed("")
	}
	invalid := apierrors.NewInvalid(policy.GroupVersionKind().GroupKind(), policy.Name, faults)
	return admission.Response{AdmissionResponse: admissionv1.AdmissionResponse{Result: &invalid.ErrStatus}}
}
