package dryrun

import "time"

const (
	maxSpans    = 24
	maxExamples = 5
)

// Report is the outcome of a simulation.
type Report struct {
	Requests  int `json:"requests"`
	Unmatched int `json:"unmatched"`
	Refused   int `json:"refused"`
	// Unreadable counts the lines that were left out, of which Examples has the first few.
	Unreadable int            `json:"unreadable"`
	Examples   []BadLine      `json:"examples,omitempty"`
	Limits     []*LimitReport `json:"limits"`
	Clients    []ClientReport `json:"clients"`
	// Notes say where the simulation departs from what a cluster would do.
	Notes    []string `json:"notes,omitempty"`
	Timeline Timeline `json:"timeline"`
}

// BadLine is a line that was left out.
type BadLine struct {
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// LimitReport counts the verdicts of one limit.
type LimitReport struct {
	Policy  string `json:"policy"`
	Limit   string `json:"limit"`
	Passed  int    `json:"passed"`
	Refused int    `json:"refused"`
}

// ClientReport counts the refusals of one key.
type ClientReport struct {
	Policy  string `json:"policy"`
	Limit   string `json:"limit"`
	Client  string `json:"client"`
	Refused uint64 `json:"refused"`
}

// Timeline divides the log's time into equal spans, which double in length as it grows.
type Timeline struct {
	Start       time.Time `json:"start"`
	SpanSeconds int64     `json:"spanSeconds"`
	Spans       []Span    `json:"spans"`
}

// Span counts the requests of a stretch of time.
type Span struct {
	Passed  int `json:"passed"`
	Refused int `json:"refused"`
}

func (t *Timeline) at(when time.Time) *Span {
	if t.Spans == nil {
		t.Start, t.SpanSeconds = when.Truncate(time.Second), 1
	}
	elapsed := when.Unix() - t.Start.Unix()
	for ; elapsed/t.SpanSeconds >= maxSpans; t.SpanSeconds *= 2 {
		merged := make([]Span, (len(t.Spans)+1)/2)
		for i, span := range t.Spans {
			merged[i/2].Passed += span.Passed
			merged[i/2].Refused += span.Refused
		}
		t.Spans = merged
	}
	for int64(len(t.Spans)) <= elapsed/t.SpanSeconds {
		t.Spans = append(t.Spans, Span{})
	}
	return &t.Spans[elapsed/t.SpanSeconds]
}

func (r *Report) leaveOut(line int, reason error) {
	r.Unreadable++
	if len(r.Examples) < maxExamples {
		r.Examples = append(r.Examples, BadLine{line, reason.Error()})
	}
}
