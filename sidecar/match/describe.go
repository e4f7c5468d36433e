package match

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"weir.dev/weir/internal/snapshot"
)

// Describe names the key to people. A value that could be a secret stands as the start of its
// SHA-256, and any other is cut short and quoted, so that it is safe on a terminal.
func (k *Key) Describe(limit *snapshot.Limit) string {
	var parts []string
	if limit.PerClient {
		parts = append(parts, k.Client.String())
	}
	for i, source := range limit.By {
		switch kind := source.Kind; {
		case k.Missing:
			parts = append(parts, source.String()+"=(missing)")
		case kind == snapshot.SourceMethod, kind == snapshot.SourceHost, kind == snapshot.SourceCaller:
			parts = append(parts, fmt.Sprintf("%s=%.80q", source.String(), k.Values[i]))
		default:
			sum := sha256.Sum256(k.Values[i])
			parts = append(parts, fmt.Sprintf("%s=#%x", source.String(), sum[:4]))
		}
	}
	if len(parts) == 0 {
		return "everyone"
	}
	return strings.Join(parts, " ")
}
