// Package stamp is what the webhook writes on a pod, and the sidecar, its init
// step and the node agent read. Pods outlive upgrades, so it may only grow.
package stamp

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"weir.dev/weir/internal/redirect"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/pod/probe"
)

// The arguments of weir-sidecar in the two containers that injection adds.
const (
	SidecarCommand = "pod"
	InitCommand    = "init"
)

// SettingsVariable is the environment variable that holds the Settings.
const SettingsVariable = "WEIR_SETTINGS"

// The sidecar's two volumes, and the files in them.
const (
	// GivenDir is projected by the kubelet.
	GivenDir = "/var/run/weir/given"
	// StateDir outlasts a restart of the sidecar.
	StateDir = "/var/run/weir/state"

	TokenFile      = "token"
	CABundleFile   = "ca.crt"
	AssignmentFile = "assignment"
)

// What the admin port answers to a request with the pod's secret in SecretHeader.
const (
	SecretHeader = "Weir-Secret"
	ReadyPath    = "/ready"
	// ProbePrefix is followed by a key of Settings.Probes.
	ProbePrefix = "/probe/"
)

// Settings are fixed for the life of a pod.
type Settings struct {
	redirect.Rules
	// NodeAgent asks the node agent to install the rules.
	NodeAgent bool `json:"nodeAgent,omitempty"`
	// Secret tells the kubelet from anyone else who can reach the admin port.
	Secret   string `json:"secret"`
	Limiterd string `json:"limiterd,omitempty"`
	// MaxThreads caps GOMAXPROCS.
	MaxThreads int `json:"maxThreads,omitempty"`
	// Probes are the pod's own probes and hooks, which the sidecar runs for the kubelet.
	Probes map[string]probe.Probe `json:"probes,omitempty"`
}

// Encode returns the value of SettingsVariable.
func (s Settings) Encode() string {
	text, _ := json.Marshal(s) // Plain data always encodes.
	// The kubelet would expand $(NAME) and $$ in a probe's path or headers.
	return strings.ReplaceAll(string(text), "$", `\u0024`)
}

// DecodeSettings reads the value of SettingsVariable.
func DecodeSettings(text string) (Settings, error) {
	var s Settings
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return Settings{}, fmt.Errorf("cannot read %s, which Weir's webhook sets: %w", SettingsVariable, err)
	}
	return s, nil
}

// EncodeAssignment packs an assignment into text for an annotation or a file.
func EncodeAssignment(a snapshot.Assignment) string {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	// Plain data always encodes, and a buffer takes every write.
	_ = json.NewEncoder(compressor).Encode(a)
	_ = compressor.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// DecodeAssignment reverses EncodeAssignment.
func DecodeAssignment(text string) (*snapshot.Assignment, error) {
	unpacked, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return nil, err
	}
	var a snapshot.Assignment
	if err := json.NewDecoder(unpacked).Decode(&a); err != nil {
		return nil, err
	}
	return &a, nil
}
