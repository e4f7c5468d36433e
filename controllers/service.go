package controllers

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/internal/compile"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/limiterd/cluster"
)

// targetOf returns the Service as a policy sees it. One whose ports are all UDP or SCTP
// is no target, while one that lists no port, as a headless one may, stands for all ports.
func targetOf(service *corev1.Service) (target compile.Target, ok bool) {
	target.Name = service.Name
	if service.Spec.Type != corev1.ServiceTypeExternalName {
		target.Selector = service.Spec.Selector
	}
	for _, port := range service.Spec.Ports {
		if !cluster.IsTCP(port.Protocol) {
			continue
		}
		behind := snapshot.Port{Name: port.TargetPort.StrVal}
		if behind.Name == "" {
			behind.Number = uint16(cmp.Or(port.TargetPort.IntVal, port.Port))
		}
		target.Ports = append(target.Ports, compile.TargetPort{Name: port.Name, Port: behind})
	}
	return target, len(target.Ports) > 0 || len(service.Spec.Ports) == 0
}

// trimService keeps only what Weir reads of a Service.
func trimService(service *corev1.Service) *corev1.Service {
	spec := service.Spec
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name, UID: service.UID, ResourceVersion: service.ResourceVersion},
		Spec:       corev1.ServiceSpec{Type: spec.Type, Selector: spec.Selector, Ports: spec.Ports, PublishNotReadyAddresses: spec.PublishNotReadyAddresses},
	}
}
