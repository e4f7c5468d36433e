package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/limiterd/cluster"
)

// callTimeout is within the webhook's own.
const callTimeout = 6 * time.Second

// switchboard answers the CLI. A call gets here only once RBAC has let its user create that
// kind of object in that namespace, so the kind and the namespace are all that it trusts.
type switchboard struct {
	view      *syncedView
	namespace string
	limiterd  *http.Client
	events    client.Writer
	image     string
}

func newCallWebhook(poller *ackPoller, events client.Writer, image string) *admission.Webhook {
	limiterd := &http.Client{Transport: poller.client.Transport, Timeout: callTimeout}
	return &admission.Webhook{Handler: &switchboard{poller.view, poller.namespace, limiterd, events, image}}
}

func (s *switchboard) Handle(ctx context.Context, request admission.Request) admission.Response {
	var object struct {
		Spec oncall.Call `json:"spec"`
	}
	if err := json.Unmarshal(request.Object.Raw, &object); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	traits, known := oncall.Verbs[object.Spec.Verb]
	switch dryRun := request.DryRun != nil && *request.DryRun; {
	case !known:
		return admission.Denied(fmt.Sprintf("this release of Weir has no verb %.40q: use the weir command of the same release", object.Spec.Verb))
	case traits.Kind != request.Kind.Kind:
		return admission.Denied(fmt.Sprintf("the verb %s needs a %s", object.Spec.Verb, traits.Kind))
	case traits.Kind == oncall.KindQuery && !dryRun:
		return admission.Denied("a query is never stored: create it with --dry-run=server")
	case traits.Kind == oncall.KindAction && dryRun:
		return admission.Allowed("")
	}
	answers, err := s.forward(ctx, request.Namespace, object.Spec, traits.Everywhere)
	if err != nil {
		return admission.Errored(http.StatusUnprocessableEntity, err)
	}
	var outputs, warnings []string
	for _, answer := range answers {
		outputs = append(outputs, string(answer.Output))
		for _, change := range answer.Changes {
			if err := s.events.Create(ctx, eventOf(change, request.Namespace, request.UserInfo.Username)); err != nil {
				warnings = append(warnings, "done, but not recorded as an Event: "+err.Error())
			}
		}
	}
	return admission.Patched("", jsonpatch.NewOperation("add", "/outputs", outputs)).WithWarnings(warnings...)
}

func (s *switchboard) forward(ctx context.Context, namespace string, call oncall.Call, everywhere bool) ([]oncall.Answer, error) {
	if call.Verb == oncall.Image.Name {
		output, err := json.Marshal(s.image)
		return []oncall.Answer{{Output: output}}, err
	}
	replicas := slices.DeleteFunc(s.view.Pods(s.namespace, cluster.LimiterdLabels()), func(pod *corev1.Pod) bool {
		return !cluster.Live(pod) || !cluster.Ready(pod) || pod.DeletionTimestamp != nil
	})
	if len(replicas) == 0 {
		return nil, errors.New("no limiterd is ready: see kubectl get pods -n " + s.namespace)
	}
	if !everywhere {
		replicas = replicas[:1]
	}
	answers := make([]oncall.Answer, len(replicas))
	var calls errgroup.Group
	for i, pod := range replicas {
		calls.Go(func() (err error) {
			answers[i], err = cluster.Forward(ctx, s.limiterd, pod.Status.PodIPs[0].IP, namespace, call)
			return err
		})
	}
	return answers, calls.Wait()
}

// eventOf builds the Event itself, as a recorder would merge two users' changes into one.
func eventOf(change oncall.Change, namespace, user string) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "weir-"},
		Regarding: corev1.ObjectReference{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.Kind, Namespace: namespace, Name: change.Policy, UID: types.UID(change.UID),
		},
		EventTime: metav1.NowMicro(), ReportingController: operatorName, ReportingInstance: operatorName,
		Type: corev1.EventTypeNormal, Reason: change.Reason, Action: change.Reason, Note: clip(user+" "+change.Message, maxNoteBytes),
	}
}
