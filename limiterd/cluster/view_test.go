package cluster_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/limiterd"
	"weir.dev/weir/limiterd/cluster"
)

var addr = netip.MustParseAddr

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func service(namespace, name, label, value string) *snapshot.Service {
	return &snapshot.Service{Version: snapshot.Version, Namespace: namespace, Name: name, Selector: map[string]string{label: value}}
}

func readyPod(namespace, name, address string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Labels: map[string]string{"app": "shop"}},
		Status: corev1.PodStatus{
			PodIPs:     []corev1.PodIP{{IP: address}},
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
}

func add(view *cluster.View, pod *corev1.Pod) { view.SetPod(client.ObjectKeyFromObject(pod), pod) }

func TestTheIndexesAgreeWithAPlainScan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	someLabels := func() map[string]string {
		set := map[string]string{}
		for range random.IntN(4) {
			set[fmt.Sprint("key", random.IntN(3))] = []string{"", "a"}[random.IntN(2)]
		}
		return set
	}
	view := cluster.NewView(true)
	pods, services := map[types.NamespacedName]*corev1.Pod{}, map[types.NamespacedName]*snapshot.Service{}
	picks := func(s *snapshot.Service, pod *corev1.Pod) bool {
		return s.Namespace == pod.Namespace && len(s.Selector) > 0 && labels.SelectorFromValidatedSet(s.Selector).Matches(labels.Set(pod.Labels))
	}
	for step := range 3000 {
		key := types.NamespacedName{Namespace: fmt.Sprint("ns", random.IntN(2)), Name: fmt.Sprint("name", random.IntN(5))}
		switch random.IntN(6) {
		case 0:
			delete(pods, key)
			view.SetPod(key, nil)
		case 1:
			delete(services, key)
			view.SetSnapshot(key, nil)
		case 2:
			services[key] = &snapshot.Service{Namespace: key.Namespace, Name: key.Name, Selector: someLabels()}
			view.SetSnapshot(key, services[key])
		default:
			pod := readyPod(key.Namespace, key.Name, "192.0.2.1")
			pod.Labels = someLabels()
			if random.IntN(3) == 0 {
				pod.Status.Conditions = nil
			}
			pods[key] = pod
			add(view, pod)
		}
		for _, pod := range pods {
			want := map[string]int{}
			for _, s := range services {
				for _, peer := range pods {
					if picks(s, pod) && picks(s, peer) && (cluster.Ready(peer) || peer == pod) {
						want[s.Name]++
					}
				}
			}
			got := view.Assignment(pod)
			if !maps.Equal(got.ReadyPods, want) || len(got.Services) != len(want) {
				t.Fatalf("at step %d, %s/%s got %+v, want %v", step, pod.Namespace, pod.Name, got, want)
			}
		}
	}
}

func TestAnAddressNamesThePodThatHoldsItNow(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Pod){
		"one that has finished":     func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded },
		"one that is being deleted": func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) },
		"one on the node's network": func(pod *corev1.Pod) { pod.Spec.HostNetwork = true },
	} {
		view := cluster.NewView(true)
		other := readyPod("other", "pod", "192.0.2.1")
		edit(other)
		add(view, readyPod("holder", "pod", "192.0.2.1"))
		add(view, other)
		for range 20 {
			if got := view.Caller(addr("::ffff:192.0.2.1")); got.Namespace != "holder" {
				t.Fatalf("beside %s, got %+v", name, got)
			}
		}
		view.SetPod(client.ObjectKeyFromObject(other), nil)
		view.SetPod(types.NamespacedName{Namespace: "holder", Name: "pod"}, nil)
		if got := view.Caller(addr("192.0.2.1")); got.Namespace != "" {
			t.Errorf("with no pod left, got %+v", got)
		}
	}
}

func TestEditsAreSentAtOnceAndCountsAreGathered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		view, start := cluster.NewView(true), time.Now()
		key := types.NamespacedName{Namespace: "prod", Name: "shop"}
		view.SetSnapshot(key, service("prod", "shop", "app", "shop"))
		var sent []string
		ended := make(chan error)
		go func() {
			ended <- view.Follow(t.Context(), limiterd.Peer{Namespace: "prod", Pod: "0", UID: "0"}, func(a snapshot.Assignment) error {
				sent = append(sent, fmt.Sprint(time.Since(start), " ", a.ReadyPods))
				return nil
			})
		}()
		// The sidecar is ahead of the watch that brings its pod.
		for i := range 5 {
			time.Sleep(100 * time.Millisecond)
			add(view, readyPod("prod", fmt.Sprint(i), "192.0.2.1"))
		}
		time.Sleep(700 * time.Millisecond)
		view.SetSnapshot(key, nil)
		synctest.Wait()
		view.SetPod(types.NamespacedName{Namespace: "prod", Name: "0"}, nil)
		if err := <-ended; err == nil {
			t.Error("the pod's end is no error")
		}
		if want := []string{"100ms map[shop:1]", "1.1s map[shop:5]", "1.2s map[]"}; !slices.Equal(sent, want) {
			t.Errorf("sent %q, want %q", sent, want)
		}
	})
}

func TestAPodsSuccessorLendsItNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		view := cluster.NewView(true)
		add(view, readyPod("prod", "shop-0", "192.0.2.1"))
		err := view.Follow(t.Context(), limiterd.Peer{Namespace: "prod", Pod: "shop-0", UID: "earlier"}, func(snapshot.Assignment) error {
			t.Error("it was sent an assignment")
			return nil
		})
		if err == nil {
			t.Error("got no error")
		}
	})
}
