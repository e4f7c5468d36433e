package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/limiterd/cluster"
)

// bySnapshotNamespace indexes the snapshots' ConfigMaps by their Service's namespace.
const bySnapshotNamespace = "snapshotNamespace"

// snapshotReconciler keeps one ConfigMap for each targeted Service. It works on a whole
// namespace at a time, because policies that share a counter must be checked together.
type snapshotReconciler struct {
	client client.Client
	// namespace is Weir's own.
	namespace string
	publish   func(namespace string, p plan)
}

func (r *snapshotReconciler) register(ctx context.Context, mgr manager.Manager) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.ConfigMap{}, bySnapshotNamespace, func(object client.Object) []string {
		if service, ok := cluster.SnapshotOf(object.GetName()); ok {
			return []string{service.Namespace}
		}
		return nil
	}); err != nil {
		return err
	}
	specChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || e.ObjectOld.GetUID() != e.ObjectNew.GetUID()
	}}
	return builder.ControllerManagedBy(mgr).Named("snapshots").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Watches(&v1alpha1.RateLimitPolicy{}, enqueueNamespace(), builder.WithPredicates(specChanged)).
		Watches(&corev1.Service{}, enqueueNamespace()).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
			if service, ok := cluster.SnapshotOf(object.GetName()); ok {
				return []reconcile.Request{requestFor(service.Namespace)}
			}
			return nil
		})).
		Complete(r)
}

// Reconcile brings the snapshots of one namespace in line with its policies and Services.
func (r *snapshotReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var (
		policies   v1alpha1.RateLimitPolicyList
		services   corev1.ServiceList
		configMaps corev1.ConfigMapList
	)
	if err := errors.Join(
		r.client.List(ctx, &policies, client.InNamespace(request.Namespace), client.UnsafeDisableDeepCopy),
		r.client.List(ctx, &services, client.InNamespace(request.Namespace), client.UnsafeDisableDeepCopy),
		r.client.List(ctx, &configMaps, client.InNamespace(r.namespace), client.MatchingFields{bySnapshotNamespace: request.Namespace}),
	); err != nil {
		return reconcile.Result{}, err
	}
	stored := map[string]*corev1.ConfigMap{}
	var previous []snapshot.Service
	for i := range configMaps.Items {
		configMap := &configMaps.Items[i]
		stored[configMap.Name] = configMap
		if service, err := cluster.DecodeSnapshot(configMap); err != nil {
			ctrllog.FromContext(ctx).Error(err, "replacing an unreadable snapshot")
		} else {
			previous = append(previous, *service)
		}
	}

	planned, targets := planNamespace(policies.Items, services.Items, previous)
	var errs []error
	for _, target := range targets {
		wanted := cluster.EncodeSnapshot(&target.snapshot, r.namespace)
		if err := r.save(ctx, wanted, stored[wanted.Name]); !cacheBehind(err) {
			target.unsaved = err
			errs = append(errs, err)
		}
		delete(stored, wanted.Name)
	}
	for _, stale := range stored {
		if err := r.client.Delete(ctx, stale, client.Preconditions{ResourceVersion: &stale.ResourceVersion}); !cacheBehind(err) {
			errs = append(errs, err)
		}
	}
	r.publish(request.Namespace, planned)
	return reconcile.Result{}, errors.Join(errs...)
}

func (r *snapshotReconciler) save(ctx context.Context, wanted, stored *corev1.ConfigMap) (err error) {
	switch {
	case stored == nil:
		err = r.client.Create(ctx, wanted)
	case !maps.Equal(stored.Data, wanted.Data):
		stored.Data = wanted.Data
		err = r.client.Update(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("cannot save ConfigMap %s/%s: %w", wanted.Namespace, wanted.Name, err)
	}
	return nil
}
