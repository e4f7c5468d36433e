package controllers

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"weir.dev/weir/api/v1alpha1"
)

// settle gathers a burst of changes into one pass, and lets sidecars acknowledge an edit first.
const settle = 200 * time.Millisecond

// statusReconciler writes the status of a namespace's policies from its plan, its pods and their acknowledgements.
type statusReconciler struct {
	client  client.Client
	events  events.EventRecorder
	view    *syncedView
	poller  *ackPoller
	options Options

	mu    sync.Mutex
	plans map[string]plan
	queue workqueue.TypedDelayingInterface[reconcile.Request]
}

func newStatusReconciler(mgr manager.Manager, view *syncedView, poller *ackPoller, options Options) *statusReconciler {
	r := &statusReconciler{
		client: mgr.GetClient(), events: mgr.GetEventRecorder(operatorName),
		view: view, poller: poller, options: options, plans: map[string]plan{},
	}
	poller.changed, poller.reachableChanged = r.enqueue, r.enqueueAll
	view.OnPodChange(r.enqueue)
	return r
}

func (r *statusReconciler) register(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("status").
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Watches(&v1alpha1.RateLimitPolicy{}, enqueueNamespace()).
		// This runs once the replica leads, and so the others never poll.
		WatchesRawSource(source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			r.mu.Lock()
			r.queue = queue
			r.mu.Unlock()
			r.enqueueAll()
			go r.poller.run(ctx)
			return nil
		})).
		Complete(r)
}

func (r *statusReconciler) setPlan(namespace string, p plan) {
	p.inherit(r.planOf(namespace))
	r.mu.Lock()
	if len(p) == 0 {
		delete(r.plans, namespace)
	} else {
		r.plans[namespace] = p
	}
	r.mu.Unlock()
	r.enqueue(namespace)
}

func (r *statusReconciler) planOf(namespace string) plan {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.plans[namespace]
}

func (r *statusReconciler) enqueue(namespace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queue != nil && r.plans[namespace] != nil {
		r.queue.AddAfter(requestFor(namespace), settle)
	}
}

func (r *statusReconciler) enqueueAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for namespace := range r.plans {
		r.queue.AddAfter(requestFor(namespace), settle)
	}
}

// Reconcile patches each status in one namespace that is out of date.
func (r *statusReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var policies v1alpha1.RateLimitPolicyList
	if err := errors.Join(r.poller.await(ctx), r.client.List(ctx, &policies, client.InNamespace(request.Namespace), client.UnsafeDisableDeepCopy)); err != nil {
		return reconcile.Result{}, err
	}
	planned := r.planOf(request.Namespace)
	audit := auditor{pods: r.view.Pods, enforce: r.options.Enforce, weirNamespace: r.options.Namespace}
	// A pod that has just turned ready may have connected since the last poll.
	pollAgain := sync.OnceFunc(func() { r.poller.refresh(ctx, settle/2) })
	var errs []error
	for i := range policies.Items {
		policy := &policies.Items[i]
		intent := planned[policy.Name]
		if intent == nil || intent.uid != policy.UID || intent.generation != policy.Generation {
			continue // Its plan is on the way, and will queue the namespace again.
		}
		finding := audit.assess(intent, r.poller.current())
		if finding.awaitsAcks() && isNews(policy, finding) {
			pollAgain()
			finding = audit.assess(intent, r.poller.current())
		}
		status := statusOf(policy, intent, finding)
		status.Deferred = r.poller.current().backlogs[client.ObjectKeyFromObject(policy)]
		if err := r.write(ctx, policy, status); !cacheBehind(err) {
			errs = append(errs, err)
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// isNews reports whether the finding would change the reason in the policy's status.
func isNews(policy *v1alpha1.RateLimitPolicy, f finding) bool {
	written := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionEnforced)
	return written == nil || written.Reason != f.reason
}

func (r *statusReconciler) write(ctx context.Context, policy *v1alpha1.RateLimitPolicy, status v1alpha1.RateLimitPolicyStatus) error {
	if equality.Semantic.DeepEqual(policy.Status, status) {
		return nil
	}
	updated := policy.DeepCopy()
	updated.Status = status
	if err := r.client.Status().Patch(ctx, updated, client.MergeFromWithOptions(policy, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	announce(r.events, policy.Status, updated)
	return nil
}
