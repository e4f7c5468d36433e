//go:build e2e

package e2e

import (
	"fmt"
	"net"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// app is a Deployment of testapp and its Service, which maps port 80 ("http") to 8080.
type app struct {
	ns         *namespace
	deployment *appsv1.Deployment
	service    *corev1.Service
}

// newApp describes an app, for a test to adjust before it calls create.
func (n *namespace) newApp(name string, replicas int32) *app {
	object := metav1.ObjectMeta{Namespace: n.name, Name: name}
	return &app{
		ns: n,
		deployment: &appsv1.Deployment{ObjectMeta: object, Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
				Spec:       testPod("app", 8080),
			},
		}},
		service: &corev1.Service{ObjectMeta: object, Spec: corev1.ServiceSpec{
			Selector: map[string]string{"app": name},
			Ports:    []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}},
		}},
	}
}

// testPod runs testapp in a role, within the restricted Pod Security level.
func testPod(role string, port int32) corev1.PodSpec {
	return corev1.PodSpec{
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			RunAsUser:      new(int64(1000)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name:    role,
			Image:   *appImage,
			Command: []string{"/testapp", role},
			Ports:   []corev1.ContainerPort{{Name: "http", ContainerPort: port}},
			ReadinessProbe: &corev1.Probe{
				ProbeHandler:   corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}},
				PeriodSeconds:  1,
				TimeoutSeconds: 5,
			},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
}

// create makes the Service and the Deployment, and does not wait.
func (a *app) create() *app {
	a.ns.t.Helper()
	must(a.ns.t, kube.Create(a.ns.t.Context(), a.service))
	must(a.ns.t, kube.Create(a.ns.t.Context(), a.deployment))
	return a
}

func (a *app) pods() []corev1.Pod {
	a.ns.t.Helper()
	return a.ns.pods(client.MatchingLabels(a.deployment.Spec.Selector.MatchLabels))
}

// host is the name of the app's Service.
func (a *app) host() string {
	return fmt.Sprintf("%s.%s.svc.cluster.local", a.service.Name, a.ns.name)
}

// url leads to the path through the Service.
func (a *app) url(path string) string { return "http://" + a.host() + path }

// podURLs lead to the path on each pod.
func (a *app) podURLs(path string) []string {
	a.ns.t.Helper()
	var urls []string
	for _, pod := range a.pods() {
		urls = append(urls, "http://"+net.JoinHostPort(pod.Status.PodIP, "8080")+path)
	}
	return urls
}
