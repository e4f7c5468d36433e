package webhook

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// NewInjector returns the handler for the creation of pods. It may be invoked again on its own result.
func NewInjector(config Config) *admission.Webhook {
	return &admission.Webhook{Handler: admission.HandlerFunc(config.admitPod)}
}

func (c Config) admitPod(ctx context.Context, request admission.Request) admission.Response {
	if request.Operation != admissionv1.Create {
		return admission.Allowed("") // A pod's containers are fixed once it exists.
	}
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	pod.Namespace = request.Namespace
	if pod.Labels[InjectLabel] == InjectDisabled {
		return admission.Allowed("")
	}
	if why := Unsupported(&pod); why != "" {
		return admission.Allowed("").WithWarnings("this pod is not rate limited: " + why)
	}
	around, err := c.surroundings(ctx, &pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	p, err := c.inject(&pod, around)
	if err != nil {
		return admission.Denied(err.Error())
	}
	return admission.Patched("", p.operations...).WithWarnings(p.warnings...)
}

func (c Config) surroundings(ctx context.Context, pod *corev1.Pod) (around surroundings, err error) {
	around.secret = rand.Text()
	if err := c.Reader.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &around.namespace); err != nil {
		return around, fmt.Errorf("cannot read the pod's namespace: %w", err)
	}
	var quotas corev1.ResourceQuotaList
	if err := c.Reader.List(ctx, &quotas, client.InNamespace(pod.Namespace)); err != nil {
		return around, fmt.Errorf("cannot list the namespace's quotas: %w", err)
	}
	around.quotas = quotas.Items
	if around.assignment, err = c.Assignment(ctx, pod); err != nil {
		return around, fmt.Errorf("cannot find the pod's policies: %w", err)
	}
	if around.caBundle, err = c.CABundle(); err != nil {
		return around, fmt.Errorf("cannot read limiterd's certificate authority: %w", err)
	}
	return around, nil
}
