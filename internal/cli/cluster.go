package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/oncall"
)

// cluster is a namespace, as the user's own credentials show it.
type cluster struct {
	api       dynamic.Interface
	namespace string
}

// addClusterFlags gives a command kubectl's flags for a cluster, and returns the function that connects by them.
func addClusterFlags(command *cobra.Command) func() (*cluster, error) {
	flags := &genericclioptions.ConfigFlags{
		KubeConfig: new(string), Context: new(string), Namespace: new(string), Impersonate: new(string), ImpersonateGroup: new([]string), Timeout: new("30s"),
	}
	flags.AddFlags(command.Flags())
	return func() (*cluster, error) {
		loader := flags.ToRawKubeConfigLoader()
		namespace, _, err := loader.Namespace()
		if err != nil {
			return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
		}
		config, err := loader.ClientConfig()
		if err != nil {
			return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
		}
		config.QPS, config.WarningHandler = -1, rest.NewWarningWriter(command.ErrOrStderr(), rest.WarningWriterOptions{})
		api, err := dynamic.NewForConfig(config)
		return &cluster{api, namespace}, err
	}
}

// callVerb sends a verb to limiterd, and returns the output of each replica that the verb goes to.
func callVerb[In, Out any](ctx context.Context, c *cluster, verb oncall.Verb[In, Out], in In) ([]Out, error) {
	input, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	kind, resource, role := oncall.Verbs[verb.Name].Kind, "ratelimitqueries", "view"
	options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	if kind == oncall.KindAction {
		resource, role, options.DryRun = "ratelimitactions", "edit", nil
	}
	call := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"verb": verb.Name, "input": string(input)}}}
	call.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	call.SetGenerateName(verb.Name + "-")
	calls := c.api.Resource(v1alpha1.GroupVersion.WithResource(resource)).Namespace(c.namespace)
	answered, err := calls.Create(ctx, call, options)
	switch {
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w; this needs the %s role in namespace %s", err, role, c.namespace)
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%w; check that namespace %s exists and that Weir is installed", err, c.namespace)
	case err != nil:
		return nil, err
	case kind == oncall.KindAction:
		_ = calls.Delete(ctx, answered.GetName(), metav1.DeleteOptions{}) // The action is done, and a leftover does nothing.
	}
	texts, _, _ := unstructured.NestedStringSlice(answered.Object, "outputs")
	if len(texts) == 0 {
		return nil, fmt.Errorf("the operator did not answer %s: upgrade the chart to restore its webhook", verb.Name)
	}
	outputs := make([]Out, len(texts))
	for i, text := range texts {
		if err := json.Unmarshal([]byte(text), &outputs[i]); err != nil {
			return nil, fmt.Errorf("cannot read the answer to %s: %w", verb.Name, err)
		}
	}
	return outputs, nil
}

// list returns the objects of a namespace, or of all if it is empty.
func list[T any](ctx context.Context, c *cluster, resource schema.GroupVersionResource, namespace string) ([]T, error) {
	found, err := c.api.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list %s: %w", resource.Resource, err)
	}
	objects := make([]T, len(found.Items))
	for i, item := range found.Items {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &objects[i]); err != nil {
			return nil, err
		}
	}
	return objects, nil
}
