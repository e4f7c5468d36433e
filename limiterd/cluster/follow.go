package cluster

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/limiterd"
)

const (
	// podLag is how long a sidecar may be ahead of the watch that brings its pod.
	podLag = 10 * time.Second
	// countInterval spaces the assignments that differ only in ready pods. Otherwise
	// each step of a large rollout would be sent to every pod in it.
	countInterval = time.Second
)

// Follow calls send with the peer's assignment, at once and after each change,
// until ctx ends, send fails or the pod no longer exists.
func (v *View) Follow(ctx context.Context, peer limiterd.Peer, send func(snapshot.Assignment) error) error {
	key := types.NamespacedName{Namespace: peer.Namespace, Name: peer.Pod}
	changed, unsubscribe := v.subscribe(key)
	defer unsubscribe()

	var (
		sent *snapshot.Assignment
		// next is when to give up on an unseen pod, and later when a new count may be sent.
		next = time.Now().Add(podLag)
	)
	for {
		var later <-chan time.Time
		current, exists := v.assignmentOf(key, types.UID(peer.UID))
		switch wait := time.Until(next); {
		case !exists && (sent != nil || wait <= 0):
			return fmt.Errorf("pod %s does not exist", key)
		case !exists:
			later = time.After(wait)
		case sent != nil && sameRules(*sent, current) && maps.Equal(sent.ReadyPods, current.ReadyPods):
		case sent != nil && sameRules(*sent, current) && wait > 0:
			later = time.After(wait)
		default:
			if err := send(current); err != nil {
				return err
			}
			sent, next = &current, time.Now().Add(countInterval)
		}
		select {
		case <-changed:
		case <-later:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func sameRules(a, b snapshot.Assignment) bool {
	a.ReadyPods, b.ReadyPods = nil, nil
	return reflect.DeepEqual(a, b)
}

func (v *View) assignmentOf(key types.NamespacedName, uid types.UID) (_ snapshot.Assignment, exists bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	pod := v.pods[key]
	if pod == nil || pod.UID != uid {
		return snapshot.Assignment{}, false
	}
	return v.assignment(pod), true
}

// subscribe returns a channel that signals whenever the pod's assignment may have changed.
func (v *View) subscribe(key types.NamespacedName) (changed chan struct{}, unsubscribe func()) {
	changed = make(chan struct{}, 1)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.followers[key] = append(v.followers[key], changed)
	return changed, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.followers[key] = slices.DeleteFunc(v.followers[key], func(c chan struct{}) bool { return c == changed })
		if len(v.followers[key]) == 0 {
			delete(v.followers, key)
		}
	}
}

func (v *View) wake(key types.NamespacedName) {
	for _, changed := range v.followers[key] {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
