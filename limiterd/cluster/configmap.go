package cluster

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"weir.dev/weir/internal/snapshot"
)

const (
	snapshotPrefix = "weir-snapshot."
	snapshotKey    = "snapshot.json"
)

// SnapshotOf returns the Service whose snapshot a ConfigMap of this name holds.
// Neither a namespace nor a Service has a dot in its name, so no two names collide.
func SnapshotOf(configMap string) (service types.NamespacedName, ok bool) {
	rest, prefixed := strings.CutPrefix(configMap, snapshotPrefix)
	namespace, name, split := strings.Cut(rest, ".")
	return types.NamespacedName{Namespace: namespace, Name: name}, prefixed && split && namespace != ""
}

// EncodeSnapshot returns the ConfigMap that keeps the snapshot in Weir's namespace.
func EncodeSnapshot(service *snapshot.Service, weirNamespace string) *corev1.ConfigMap {
	encoded, _ := json.Marshal(service) // Plain data always encodes.
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: weirNamespace,
			Name:      snapshotPrefix + service.Namespace + "." + service.Name,
			Labels:    map[string]string{"app.kubernetes.io/name": "weir", "app.kubernetes.io/component": "snapshot"},
		},
		Data: map[string]string{snapshotKey: string(encoded)},
	}
}

// DecodeSnapshot reads what EncodeSnapshot wrote.
func DecodeSnapshot(configMap *corev1.ConfigMap) (*snapshot.Service, error) {
	var service snapshot.Service
	if err := json.Unmarshal([]byte(configMap.Data[snapshotKey]), &service); err != nil {
		return nil, fmt.Errorf("ConfigMap %s holds no snapshot: %w", configMap.Name, err)
	}
	if service.Version != snapshot.Version {
		return nil, fmt.Errorf("ConfigMap %s is in format %d, and this release reads format %d", configMap.Name, service.Version, snapshot.Version)
	}
	if named, ok := SnapshotOf(configMap.Name); !ok || named.Namespace != service.Namespace || named.Name != service.Name {
		return nil, fmt.Errorf("ConfigMap %s holds the snapshot of another Service", configMap.Name)
	}
	return &service, nil
}
