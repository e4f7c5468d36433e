package controllers

import (
	"context"
	"fmt"
	"log/slog"

	"sigs.k8s.io/controller-runtime/pkg/cache"

	"weir.dev/weir/limiterd/cluster"
)

// syncedView is a view that the manager fills, on every replica.
type syncedView struct {
	*cluster.View
	informers cache.Informers
	log       *slog.Logger
	synced    chan struct{}
}

func (*syncedView) NeedLeaderElection() bool { return false }

func (v *syncedView) Start(ctx context.Context) error {
	if err := v.Watch(ctx, v.informers, v.log); err != nil {
		return err
	}
	close(v.synced)
	return nil
}

// await returns once the view is whole.
func (v *syncedView) await(ctx context.Context) error {
	select {
	case <-v.synced:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the operator is still reading the cluster: %w", ctx.Err())
	}
}
