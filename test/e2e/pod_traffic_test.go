//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"weir.dev/weir/test/e2e/traffic"
)

// perClientPolicy allows each client 3 requests an hour on /limited.
func perClientPolicy(service, clientIP string) string {
	return strings.Replace(plainPolicy(service, 3, "1h", patient, "clientIP: "+clientIP), "{count:", "{keyType: RouteIP, count:", 1)
}

func urlOf(ip string, port int, path string) string {
	return "http://" + net.JoinHostPort(ip, fmt.Sprint(port)) + path
}

func expectPeer(t *testing.T, result traffic.Result, ip string) {
	t.Helper()
	if len(result.Replies) == 0 {
		t.Fatalf("no reply: %q", result.Errors)
	}
	if peer, _, _ := net.SplitHostPort(result.Replies[0].Header.Get("X-Peer")); peer != ip {
		t.Errorf("the app saw the client %q, want %s", peer, ip)
	}
}

func TestPodSeesAndCountsEachClientInBothFamilies(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	shop := ns.newApp("shop", 1)
	shop.service.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyPreferDualStack)
	shop.create()
	ns.apply(perClientPolicy("shop", "{source: Connection}"))
	client := ns.caller("client")
	ns.awaitRollouts()
	ns.awaitEnforced()

	pod := shop.pods()[0]
	if runsOnTheNode(t) && len(pod.Status.PodIPs) != 2 {
		t.Fatalf("the local cluster gave the pod %v, want both families", pod.Status.PodIPs)
	}
	for family, own := range client.pod.Status.PodIPs {
		service, direct := shop.service.Spec.ClusterIPs[family], pod.Status.PodIPs[family].IP
		client.reach(urlOf(service, 80, "/"))
		expectPeer(t, client.get(1, urlOf(direct, 8080, "/")), own.IP)
		expectPeer(t, client.send(traffic.Plan{URLs: []string{urlOf(direct, 8080, "/")}, Count: 1, HTTP2: true}), own.IP)
		ns.expect(client.get(6, urlOf(service, 80, "/limited"), urlOf(direct, 8080, "/limited")), statuses{200: 3, 429: 3})
	}
}

func TestPodIsLimitedWhateverItsTargetPortAndBinding(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	named, absent := ns.newApp("named", 1), ns.newApp("absent", 1)
	named.service.Spec.Ports[0].TargetPort = intstr.FromString("http")
	container := &named.deployment.Spec.Template.Spec.Containers[0]
	container.Env = []corev1.EnvVar{{Name: "IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}}
	container.Args = []string{"[$(IP)]:8080"}
	// This one also has the port and the user that the sidecar prefers.
	const taken = 15470
	absent.service.Spec.Ports[0] = corev1.ServicePort{Port: taken}
	spec := &absent.deployment.Spec.Template.Spec
	*spec = testPod("app", taken)
	spec.SecurityContext.RunAsUser, spec.Containers[0].Args = new(int64(taken)), []string{fmt.Sprint(":", taken)}
	for _, a := range []*app{named, absent} {
		a.create()
		ns.apply(plainPolicy(a.service.Name, 3, "1h", patient))
	}
	client := ns.caller("client")
	ns.awaitRollouts()
	ns.awaitEnforced()
	for _, base := range []string{named.url(""), urlOf(absent.host(), taken, "")} {
		client.reach(base)
		ns.expect(client.get(5, base+"/limited"), statuses{200: 3, 429: 2})
	}
}

func TestPodLosesNoRequestToANewPolicyOrARollout(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	shop := ns.newApp("shop", 2)
	shop.deployment.Spec.Template.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 6}}}
	shop.create()
	client := ns.caller("client")
	ns.awaitRollouts()
	client.reach(shop.url("/"))

	slow := []string{shop.url("/limited?delay=300ms")}
	stops := map[string]func() traffic.Result{}
	for name, plan := range map[string]traffic.Plan{
		"kept connections": {URLs: slow, Workers: 8},
		"HTTP/2":           {URLs: slow, Workers: 4, HTTP2: true},
		// The client repeats no POST, so a lost one shows.
		"new connections": {URLs: slow, Workers: 8, NewConnections: true, Method: "POST", Body: "order"},
	} {
		stops[name] = client.start(plan)
	}
	// One connection each, opened before the policy, which runs until the policy refuses it.
	closed := traffic.Plan{URLs: []string{shop.url("/closed")}, Method: "POST", Body: "order", Pause: 20 * time.Millisecond, Until: 429}
	stopHTTP1 := client.start(closed)
	closed.HTTP2 = true
	stopHTTP2 := client.start(closed)
	time.Sleep(time.Second)

	ns.apply(plainPolicy("shop", 1_000_000, "1h", "- {name: closed, path: /closed, limits: [{count: 0, period: 1h}]}"))
	ns.awaitEnforced()
	ns.kubectl("rollout", "restart", "deployment/shop")
	ns.awaitRollouts()

	for _, stop := range []func() traffic.Result{stopHTTP1, stopHTTP2} {
		result := stop()
		ns.expect(result, statuses{200: result.Statuses[200], 429: 1})
	}
	for name, stop := range stops {
		if result := stop(); result.Failed > 0 || len(result.Statuses) != 1 || result.Statuses[200] == 0 {
			t.Errorf("%s: got statuses %v and %d failures %q", name, result.Statuses, result.Failed, result.Errors)
		}
	}
}
