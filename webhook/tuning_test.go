package webhook

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/internal/redirect"
)

func annotated(annotations string) string {
	return `{metadata: {annotations: {` + annotations + `}}, spec: {containers: [{name: shop, ports: [{containerPort: 8080}], securityContext: {runAsUser: 1000}}]}}`
}

func TestRefusalsNameTheFix(t *testing.T) {
	for pod, want := range map[string]string{
		`spec: {containers: [{name: weir-sidecar}]}`:      "rename yours",
		`spec: {initContainers: [{name: weir-sidecar}]}`:  "rename yours",
		`spec: {initContainers: [{name: weir-init}]}`:     "rename yours",
		`spec: {volumes: [{name: weir-state}]}`:           "rename yours",
		annotated(`weir.dev/proxy-port: "8080"`):          `which container "shop" uses`,
		annotated(`weir.dev/admin-port: "15470"`):         `which container "weir-sidecar" uses`,
		annotated(`weir.dev/proxy-port: "40000"`):         "from 1024 to 32767",
		annotated(`weir.dev/sidecar-uid: "1000"`):         `which container "shop" uses`,
		annotated(`weir.dev/sidecar-uid: "0"`):            "from 1 to",
		annotated(`weir.dev/redirect: iptables`):          `use "init" or "node-agent"`,
		annotated(`weir.dev/redirect: node-agent`):        "nodeAgent.enabled=true",
		annotated(`weir.dev/sidecar-memory-limit: 256MB`): "such as 100m of CPU or 128Mi",
		annotated(`weir.dev/sidecar-memory-limit: "256"`): "32Mi or more",
		annotated(`weir.dev/sidecar-memory-request: 1Gi`): "is over its limit",
		annotated(`weir.dev/sidecar-cpu-limit: 1m`):       "is over its limit",
		annotated(`weir.dev/sidecar-cpu-request: "-1"`):   "positive quantity",
	} {
		_, response := admit(t, newConfig(metav1.ObjectMeta{}), toJSON(t, pod))
		if response.Allowed || !strings.Contains(response.Result.Message, want) {
			t.Errorf("%s: got %+v, want a refusal with %q", pod, response.Result, want)
		}
	}
}

func TestPodsAnnotationsBeatItsNamespaces(t *testing.T) {
	config := newConfig(metav1.ObjectMeta{Annotations: map[string]string{proxyPortAnnotation: "2000", uidAnnotation: "3000"}})
	settings, _ := SettingsOf(injected(t, config, annotated(`weir.dev/proxy-port: "4000"`)))
	if want := (redirect.Rules{ProxyPort: 4000, AdminPort: defaultAdminPort, UID: 3000}); settings.Rules != want {
		t.Errorf("got %+v, want %+v", settings.Rules, want)
	}
}

func TestPodSecurityLevelChoosesWhoRedirects(t *testing.T) {
	for level, wantAgent := range map[string]bool{"": false, "privileged": false, "baseline": true, "restricted": true} {
		config := newConfig(metav1.ObjectMeta{Labels: map[string]string{podSecurityLabel: level}})
		_, response := admit(t, config, toJSON(t, plainPod))
		if response.Allowed == wantAgent || (wantAgent && !strings.Contains(response.Result.Message, "nodeAgent.enabled=true")) {
			t.Errorf("level %q without the agent: %+v", level, response.Result)
		}
		config.NodeAgent = true
		pod := injected(t, config, plainPod)
		settings, _ := SettingsOf(pod)
		step := pod.Spec.InitContainers[1].SecurityContext
		if unprivileged := len(step.Capabilities.Add) == 0 && *step.RunAsNonRoot; settings.NodeAgent != wantAgent || unprivileged != wantAgent {
			t.Errorf("level %q: the agent is asked for: %t; the init step has %+v", level, settings.NodeAgent, step)
		}
	}
}

func TestSidecarsResources(t *testing.T) {
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: "prod", Name: "cpu"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceLimitsCPU: resource.MustParse("8")}},
	}
	plain, configured := newConfig(metav1.ObjectMeta{}), newConfig(metav1.ObjectMeta{})
	configured.Resources.Limits = corev1.ResourceList{memory: resource.MustParse("3Gi")}
	for name, test := range map[string]struct {
		config    Config
		pod, want string
	}{
		"by default":              {plain, plainPod, "10m-0 32Mi-384Mi, heap 268435456, 4 threads"},
		"from the chart":          {configured, plainPod, "10m-0 32Mi-3Gi, heap 2147483648, 4 threads"},
		"from the pod":            {configured, annotated(`weir.dev/sidecar-memory-limit: 48Mi, weir.dev/sidecar-cpu-request: "6"`), "6-0 32Mi-48Mi, heap 33554432, 6 threads"},
		"under a quota of limits": {newConfig(metav1.ObjectMeta{}, quota), plainPod, "10m-500m 32Mi-384Mi, heap 268435456, 4 threads"},
		"within the pod's budget": {plain, `{metadata: {name: shop}, spec: {resources: {limits: {memory: 1Gi}}}}`, "0-0 0-0, heap 268435456, 4 threads"},
	} {
		pod := injected(t, test.config, test.pod)
		sidecar := pod.Spec.InitContainers[0]
		requests, limits := sidecar.Resources.Requests, sidecar.Resources.Limits
		settings, _ := SettingsOf(pod)
		got := fmt.Sprintf("%s-%s %s-%s, heap %s, %d threads", requests.Cpu(), limits.Cpu(), requests.Memory(), limits.Memory(), sidecar.Env[1].Value, settings.MaxThreads)
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
