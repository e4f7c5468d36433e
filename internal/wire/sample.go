package wire

// Sample is what one sidecar saw in a short time.
type Sample struct {
	Seconds float64        `json:"seconds"`
	Limits  []LimitSample  `json:"limits,omitempty"`
	Clients []ClientSample `json:"clients,omitempty"`
}

// LimitSample counts the verdicts of one limit.
type LimitSample struct {
	Policy        string `json:"policy"`
	Limit         string `json:"limit"`
	Passed        uint64 `json:"passed"`
	Refused       uint64 `json:"refused"`
	ShadowRefused uint64 `json:"shadowRefused"`
}

// ClientSample is a lower bound on the requests of one key.
type ClientSample struct {
	Policy string `json:"policy"`
	Limit  string `json:"limit"`
	// Client describes the key, with no secret in it.
	Client   string `json:"client"`
	Requests uint64 `json:"requests"`
}
