//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/test/e2e/traffic"
	"weir.dev/weir/webhook"
)

func everySecond(handler corev1.ProbeHandler) *corev1.Probe {
	return &corev1.Probe{ProbeHandler: handler, PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 60}
}

func httpProbe(scheme corev1.URIScheme, port int32, path string) *corev1.Probe {
	return everySecond(corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Scheme: scheme, Port: intstr.FromInt32(port), Path: path}})
}

// probedApp has an HTTP, a gRPC and a third container, whose readiness probes ask for the path, the service and the port.
func (n *namespace) probedApp(name, path, service string, port int32) *app {
	a := n.newApp(name, 1)
	web, rpc, third := testPod("app", 8081).Containers[0], testPod("grpc", 8080).Containers[0], testPod("client", port).Containers[0]
	web.Args, rpc.Ports, third.Ports = []string{":8081"}, nil, nil
	web.StartupProbe, web.ReadinessProbe = web.ReadinessProbe, httpProbe(corev1.URISchemeHTTP, 8081, path)
	web.StartupProbe.FailureThreshold = 60
	web.LivenessProbe = httpProbe(corev1.URISchemeHTTPS, 8443, "/")
	rpc.ReadinessProbe = everySecond(corev1.ProbeHandler{GRPC: &corev1.GRPCAction{Port: 8080, Service: &service}})
	a.deployment.Spec.Template.Spec.Containers = []corev1.Container{web, rpc, third}
	a.service.Spec.Ports = append(a.service.Spec.Ports, corev1.ServicePort{Name: "web", Port: 8081})
	return a
}

func TestPodProbesKeepTheirMeaningAndAreNotCounted(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	ns.apply(strings.Replace(plainPolicy("healthy", 3, "1h", patient), "/limited", "/*", 1))
	healthy := ns.probedApp("healthy", "/ready", "", 9090).create()
	outsider := ns.caller("outsider")
	ns.awaitRollouts()
	ns.awaitEnforced()

	sick := ns.probedApp("sick", "/ready?status=500", "no-such-service", 9091).create()
	eventually(t, "each kind of probe to fail on its own account", func() error {
		pods := sick.pods()
		if len(pods) == 0 {
			return fmt.Errorf("there is no pod yet")
		}
		log, _ := ns.tryKubectl("", "logs", pods[0].Name, "--container", webhook.SidecarContainer)
		said := log + ns.kubectl("get", "events", "--field-selector", "involvedObject.name="+pods[0].Name)
		for _, cause := range []string{"statuscode: 500", `gRPC status \"5\"`, ":9091: connect: connection refused"} {
			if !strings.Contains(said, cause) {
				return fmt.Errorf("%q is not in:\n%s", cause, said)
			}
		}
		return nil
	})
	for _, status := range sick.pods()[0].Status.ContainerStatuses {
		if status.Ready {
			t.Errorf("container %s is ready though its probe fails", status.Name)
		}
	}

	pod := healthy.pods()[0]
	asKubelet := map[string]string{"User-Agent": "kube-probe/1.34"}
	ns.expect(outsider.send(traffic.Plan{URLs: []string{urlOf(pod.Status.PodIP, 8081, "/ready")}, Header: asKubelet, Count: 5}), statuses{200: 3, 429: 2})
	rewritten := pod.Spec.Containers[0].ReadinessProbe.HTTPGet
	ns.expect(outsider.send(traffic.Plan{URLs: []string{urlOf(pod.Status.PodIP, rewritten.Port.IntValue(), rewritten.Path)}, Header: asKubelet, Count: 1}), statuses{403: 1})
}

func TestPodOfAJobFinishes(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t, injected)
	done := corev1.Container{Name: "work", Image: *weirImage, Command: []string{"/weir-sidecar", "--version"}}
	prepare, own := done, testPod("app", 8080).Containers[0]
	prepare.Name = "prepare"
	own.RestartPolicy, own.StartupProbe = new(corev1.ContainerRestartPolicyAlways), httpProbe(corev1.URISchemeHTTP, 8080, "/")
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Name: "job"},
		Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, InitContainers: []corev1.Container{prepare, own}, Containers: []corev1.Container{done},
		}}},
	}
	must(t, kube.Create(t.Context(), job))
	ns.kubectl("wait", "job/job", "--for=condition=Complete", "--timeout", patience.String())
	pod := ns.pods(client.MatchingLabels{"job-name": "job"})[0]
	if status := pod.Status.InitContainerStatuses[0]; status.Name != webhook.SidecarContainer || status.State.Terminated == nil || status.State.Terminated.ExitCode != 0 {
		t.Errorf("the sidecar did not end by itself: %+v", status)
	}
}

func TestPodStartsAndIsLimitedWhileLimiterdIsDown(t *testing.T) {
	needTheNode(t)
	ns := newNamespace(t, injected)
	shop := ns.newApp("shop", 1).create()
	outsider := ns.caller("outsider")
	ns.awaitRollouts()
	old := shop.pods()[0] // It carries no policy, and learns this one from limiterd.
	ns.apply(plainPolicy("shop", 3, "1h", "failureMode: Deny"))
	ns.awaitEnforced()
	limiterdComponent.stop(t)

	ns.kubectl("scale", "deployment/shop", "--replicas=2")
	killContainer(t, old.Status.InitContainerStatuses[0].ContainerID)
	eventually(t, "the sidecar to restart", func() error {
		must(t, kube.Get(t.Context(), ns.key(old.Name), &old))
		if status := old.Status.InitContainerStatuses[0]; status.RestartCount == 0 || status.State.Running == nil {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	ns.awaitRollouts()
	for _, url := range shop.podURLs("") {
		outsider.reach(url)
		ns.expect(outsider.get(2, url+"/limited", url+"/other"), statuses{503: 1, 200: 1})
	}
}

func TestPodInARestrictedNamespaceNeedsTheNodeAgent(t *testing.T) {
	ns := newNamespace(t, injected, "pod-security.kubernetes.io/enforce=restricted")
	refused := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns.name, Name: "refused"}, Spec: testPod("app", 8080)}
	if err := kube.Create(t.Context(), refused); err == nil || !strings.Contains(err.Error(), "--set nodeAgent.enabled=true") {
		t.Fatalf("without the agent, creating a pod gave: %v", err)
	}
	upgradeChart(t, "nodeAgent.enabled=true")
	shop := ns.newApp("shop", 1).create()
	ns.apply(plainPolicy("shop", 3, "1h", patient))
	outsider := ns.caller("outsider")
	ns.awaitRollouts()
	ns.awaitEnforced()
	expectPeer(t, outsider.get(1, shop.podURLs("/")...), outsider.pod.Status.PodIP)
	ns.expect(outsider.get(5, shop.podURLs("/limited")...), statuses{200: 3, 429: 2})
	if runsOnTheNode(t) {
		expectLimitsInANewSandbox(t, shop, outsider)
	}
}

func TestPodIsRedirectedAgainInANewSandbox(t *testing.T) {
	t.Parallel()
	needTheNode(t)
	ns := newNamespace(t, injected)
	shop := ns.newApp("shop", 1).create()
	ns.apply(plainPolicy("shop", 0, "1h", patient))
	outsider := ns.caller("outsider")
	ns.awaitRollouts()
	ns.awaitEnforced()
	expectLimitsInANewSandbox(t, shop, outsider)
}

// expectLimitsInANewSandbox takes an app of one pod whose limit is spent. The pod keeps its volumes and loses its rules.
func expectLimitsInANewSandbox(t *testing.T, a *app, outsider *caller) {
	t.Helper()
	before := a.pods()
	killSandbox(t, &before[0])
	eventually(t, "the app to start in a new sandbox", func() error {
		now := a.pods()
		if status := now[0].Status; maps.Equal(lives(now), lives(before)) || status.PodIP == before[0].Status.PodIP || !status.ContainerStatuses[0].Ready {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	a.ns.awaitEnforced()
	a.ns.expect(outsider.get(2, a.podURLs("/limited")...), statuses{429: 2})
}
