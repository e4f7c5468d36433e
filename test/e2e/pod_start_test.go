//go:build e2e

package e2e

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"weir.dev/weir/webhook"
)

// BenchmarkPodStart times pods from their creation to the start of their app's container.
func BenchmarkPodStart(b *testing.B) {
	scale := func(replicas string) {
		_, err := run("", "kubectl", "scale", "--namespace", systemNamespace, limiterdComponent.deployment(), "--replicas", replicas)
		if err != nil || awaitRollouts(context.Background(), systemNamespace) != nil {
			b.Fatal("cannot scale limiterd: ", err)
		}
	}
	b.Run("plain", func(b *testing.B) { timeStarts(b, webhook.InjectDisabled) })
	b.Run("injected", func(b *testing.B) { timeStarts(b, webhook.InjectEnabled) })
	scale("0")
	defer scale("2")
	b.Run("injected, limiterd down", func(b *testing.B) { timeStarts(b, webhook.InjectEnabled) })
}

func timeStarts(b *testing.B, inject string) {
	var took []time.Duration
	for b.Loop() {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "start-" + strings.ToLower(rand.Text()), Labels: map[string]string{webhook.InjectLabel: inject}},
			Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "app", Image: *weirImage, Command: []string{"/weir-sidecar", "--version"}}}},
		}
		// The kubelet looks at its containers once a second, and each start should meet that at another point.
		time.Sleep(time.Duration(len(took)*370%1000) * time.Millisecond)
		created := time.Now()
		if err := kube.Create(b.Context(), pod); err != nil {
			b.Fatal(err)
		}
		// A status has whole seconds only, but a line of the log has the node's exact time.
		var started time.Time
		err := await("the app's first line", func() error {
			line, err := clientset.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: "app", Timestamps: true}).DoRaw(b.Context())
			if err == nil {
				stamp, _, _ := strings.Cut(string(line), " ")
				started, err = time.Parse(time.RFC3339Nano, stamp)
			}
			return err
		})
		if err != nil || kube.Delete(b.Context(), pod) != nil {
			b.Fatal("cannot run a pod: ", err)
		}
		took = append(took, started.Sub(created))
	}
	slices.Sort(took)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[len(took)/2].Seconds(), "median-s")
	b.ReportMetric(took[len(took)-1].Seconds(), "worst-s")
}
