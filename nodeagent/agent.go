// Package nodeagent installs the redirect from outside, for pods that may not have
// an init container with NET_ADMIN. It enters only the network namespace of a
// running sidecar whose pod asked for it, and never the node's own.
package nodeagent

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"weir.dev/weir/webhook"
)

// Run serves the pods of one node until ctx ends. It must share the node's
// process namespace, and be allowed to list and watch pods.
func Run(ctx context.Context, config *rest.Config, node string, log *slog.Logger) error {
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultFieldSelector: fields.OneTermEqualSelector("spec.nodeName", node),
			DefaultTransform:     cache.TransformStripManagedFields(),
		},
	})
	if err != nil {
		return err
	}
	// A new sandbox, which has no rules, always brings a new sidecar container.
	newSidecar := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return runningSidecar(e.ObjectOld.(*corev1.Pod)) != runningSidecar(e.ObjectNew.(*corev1.Pod))
	}}
	err = ctrl.NewControllerManagedBy(manager).For(&corev1.Pod{}).WithEventFilter(newSidecar).
		Complete(reconcile.AsReconciler[*corev1.Pod](manager.GetClient(), agent{log}))
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

type agent struct{ log *slog.Logger }

func (a agent) Reconcile(_ context.Context, pod *corev1.Pod) (ctrl.Result, error) {
	container := runningSidecar(pod)
	settings, err := webhook.SettingsOf(pod)
	if asked := err == nil && settings.NodeAgent; !asked || container == "" || pod.Spec.HostNetwork {
		return ctrl.Result{}, nil
	}
	namespace, err := networkOf("/proc", container)
	if err != nil {
		return ctrl.Result{}, fmt.Errorf("cannot find the pod's network: %w", err)
	}
	defer namespace.Close()
	log := a.log.With("pod", client.ObjectKeyFromObject(pod).String())
	if err := settings.Install(namespace, log); err != nil {
		return ctrl.Result{}, err
	}
	log.Info("installed the redirect")
	return ctrl.Result{}, nil
}

// runningSidecar returns the runtime's id of the sidecar's container, or "".
func runningSidecar(pod *corev1.Pod) string {
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name == webhook.SidecarContainer && status.State.Running != nil {
			_, id, _ := strings.Cut(status.ContainerID, "://")
			return id
		}
	}
	return ""
}
