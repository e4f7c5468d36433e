// Package webhook admits pods and policies. It adds the sidecar to a pod with a
// patch that is a pure function of the pod and its surroundings, and refuses a
// policy that does not compile.
package webhook

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/internal/snapshot"
)

// Config is what the injector knows of the installation.
type Config struct {
	// Image holds /weir-sidecar.
	Image           string
	ImagePullPolicy corev1.PullPolicy
	// ImagePullSecrets name Secrets in each injected pod's own namespace.
	ImagePullSecrets []string
	// Limiterd is the HOST:PORT that sidecars dial. Its certificate must name HOST.
	Limiterd string
	// Resources replace the sidecar's defaults, one by one: requests of 10m and
	// 32Mi, a memory limit of 384Mi and no CPU limit.
	Resources corev1.ResourceRequirements
	// NodeAgent says that the node agent is installed.
	NodeAgent bool

	// Reader must be allowed to get Namespaces and to list ResourceQuotas.
	Reader client.Reader
	// Assignment returns what the pod would enforce now. The pod has its
	// namespace, but may have no name yet.
	Assignment func(context.Context, *corev1.Pod) (snapshot.Assignment, error)
	// CABundle returns, in PEM, the authorities that may sign limiterd's certificate.
	CABundle func() ([]byte, error)
}
