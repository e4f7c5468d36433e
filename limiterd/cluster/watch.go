package cluster

import (
	"context"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CacheOptions describes the cache that View.Watch needs: all pods, trimmed,
// and the ConfigMaps of Weir's namespace.
func CacheOptions(weirNamespace string) cache.Options {
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:       {Transform: Transform(trimPod)},
			&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{weirNamespace: {}}},
		},
	}
}

// Transform has an informer keep what trim returns in place of each object.
func Transform[T client.Object](trim func(T) T) toolscache.TransformFunc {
	return func(object any) (any, error) {
		if typed, ok := object.(T); ok {
			return trim(typed), nil
		}
		return object, nil
	}
}

// Watch keeps the view up to date from a started cache. It returns once the view holds
// all that there was, as a partial view would tell sidecars to drop their limits.
func (v *View) Watch(ctx context.Context, informers cache.Informers, log *slog.Logger) error {
	if err := watch(ctx, informers, &corev1.Pod{}, v.SetPod); err != nil {
		return err
	}
	return watch(ctx, informers, &corev1.ConfigMap{}, func(key types.NamespacedName, configMap *corev1.ConfigMap) {
		service, isSnapshot := SnapshotOf(key.Name)
		if !isSnapshot {
			return
		}
		if configMap == nil {
			v.SetSnapshot(service, nil)
			return
		}
		compiled, err := DecodeSnapshot(configMap)
		if err != nil {
			log.Error("keeping the last good snapshot", "service", service, "error", err)
			return
		}
		v.SetSnapshot(service, compiled)
	})
}

// watch calls set with each version of each object of a kind, and with nil for a
// deleted one. It returns when set has seen the objects that existed at the start.
func watch[T client.Object](ctx context.Context, informers cache.Informers, kind T, set func(types.NamespacedName, T)) error {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("cannot watch %T: %w", kind, err)
	}
	changed := func(object any) {
		if typed, ok := object.(T); ok {
			set(client.ObjectKeyFromObject(typed), typed)
		}
	}
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, object any) { changed(object) },
		DeleteFunc: func(object any) {
			if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
				var none T
				set(name.AsNamespacedName(), none)
			}
		},
	})
	if err != nil {
		return err
	}
	if !toolscache.WaitForCacheSync(ctx.Done(), handler.HasSynced) {
		return ctx.Err()
	}
	return nil
}
