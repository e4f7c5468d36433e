package controllers

import (
	"bytes"
	"context"
	"errors"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// keepBundles makes the API server trust the webhooks.
func (c *credentials) keepBundles(ctx context.Context) error {
	return errors.Join(
		c.keepBundle(ctx, &admissionv1.MutatingWebhookConfiguration{}),
		c.keepBundle(ctx, &admissionv1.ValidatingWebhookConfiguration{}),
	)
}

func (c *credentials) keepBundle(ctx context.Context, configuration client.Object) error {
	if err := c.reader.Get(ctx, client.ObjectKey{Name: webhookConfiguration}, configuration); err != nil {
		// Its creation starts another pass.
		return client.IgnoreNotFound(err)
	}
	// A patch keeps the fields of a newer API server, which an update would drop.
	patch := client.StrategicMergeFrom(configuration.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	bundle, stale := c.authority.Load().Bundle, false
	for _, config := range clientConfigs(configuration) {
		stale = stale || !bytes.Equal(config.CABundle, bundle)
		config.CABundle = bundle
	}
	if !stale {
		return nil
	}
	return c.writer.Patch(ctx, configuration, patch)
}

func clientConfigs(configuration client.Object) (configs []*admissionv1.WebhookClientConfig) {
	switch typed := configuration.(type) {
	case *admissionv1.MutatingWebhookConfiguration:
		for i := range typed.Webhooks {
			configs = append(configs, &typed.Webhooks[i].ClientConfig)
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		for i := range typed.Webhooks {
			configs = append(configs, &typed.Webhooks[i].ClientConfig)
		}
	}
	return configs
}
