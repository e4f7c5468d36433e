package controllers

import (
	"bytes"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestEveryWebhookTrustsAnAuthorityThatOutlivesItsSecret(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ours := metav1.ObjectMeta{Name: webhookConfiguration}
	mutating := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: ours, Webhooks: []admissionv1.MutatingWebhook{{Name: "a"}, {Name: "b"}}}
	validating := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: ours, Webhooks: []admissionv1.ValidatingWebhook{{Name: "c"}}}
	api := fake.NewClientBuilder().WithObjects(mutating, validating).Build()
	c := newCredentials(Options{Namespace: "weir", CertificateLifetime: time.Hour})
	c.reader, c.writer = api, api
	secret := c.newSecret(authoritySecret, corev1.SecretTypeTLS)
	pass := func() (authority []byte) {
		_, err := c.Reconcile(t.Context(), reconcile.Request{})
		must(err)
		for _, object := range []client.Object{mutating, validating, secret} {
			must(api.Get(t.Context(), client.ObjectKeyFromObject(object), object))
		}
		return bytes.Clone(secret.Data[corev1.TLSCertKey])
	}

	first := pass()
	must(api.Delete(t.Context(), secret))
	if !bytes.Equal(pass(), first) {
		t.Error("the deleted Secret came back with another authority")
	}
	for i, config := range []admissionv1.WebhookClientConfig{mutating.Webhooks[0].ClientConfig, mutating.Webhooks[1].ClientConfig, validating.Webhooks[0].ClientConfig} {
		if !bytes.Equal(config.CABundle, first) {
			t.Errorf("webhook %d trusts %q", i, config.CABundle)
		}
	}
}
