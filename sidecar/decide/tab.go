package decide

import (
	"slices"
	"strconv"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/decide/usage"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/sidecar/quota"
)

// tab is what is known of a response whose charges are still open.
type tab struct {
	Outcome
	// figures has the cost that the response states, for each ask.
	figures []int64
	// paths are the fields to find in the body.
	paths []string
	meter *usage.Meter
}

func (e *Exchange) openTab() {
	enforced := false
	for i := range e.ticket.Asks {
		ask := &e.ticket.Asks[i]
		if !ask.Open() {
			continue
		}
		if e.tab == nil {
			e.tab = &tab{Outcome: Outcome{Code: Unknown}, figures: slices.Repeat([]int64{Unknown}, len(e.ticket.Asks))}
		}
		if from := ask.Limit.CostFrom; from.Kind == snapshot.SourceBody {
			e.tab.paths = append(e.tab.paths, from.Name)
			enforced = enforced || !ask.Limit.Shadow
		}
	}
	if enforced {
		e.narrowEncodings()
	}
}

// narrowEncodings keeps a client from hiding the response's figure in a compression that we cannot read.
func (e *Exchange) narrowEncodings() {
	affordsGzip := e.pay(usage.GzipPrice)
	for i := range e.Fields {
		field := &e.Fields[i]
		if !field.Is("accept-encoding") {
			continue
		}
		narrowed, readable := []byte("identity"), true
		for item := range match.Tokens(field.Value) {
			switch {
			case affordsGzip && match.HasPrefixFold(item, "gzip"):
				narrowed = item
			case len(item) > 0 && !match.HasPrefixFold(item, "identity"):
				readable = false
			}
		}
		if !readable {
			field.Value, e.Edited = narrowed, true
		}
	}
}

// Respond takes the head of the app's final response, and settles what that decides.
func (e *Exchange) Respond(status int, fields []match.Field) {
	if e.remaining >= 0 {
		e.yieldToApp(fields)
	}
	if e.tab == nil {
		return
	}
	contentType := match.Value(fields, "content-type")
	e.tab.Status, e.tab.GRPC = status, isGRPC(contentType)
	if len(e.tab.paths) > 0 {
		gzipped := isGzip(match.Value(fields, "content-encoding"))
		// narrowEncodings may have paid already.
		if !gzipped || e.paid > 0 || e.pay(usage.GzipPrice) {
			e.tab.meter = usage.NewMeter(e.tab.paths, match.HasPrefixFold(contentType, "text/event-stream"), gzipped)
		}
	}
	e.Trail(fields)
	e.settle(false)
}

// Watches reports whether the exchange has a use for Observe and Trail.
func (e *Exchange) Watches() bool { return e.tab != nil }

// Observe takes the next part of the response's body.
func (e *Exchange) Observe(content []byte) {
	if e.tab != nil && e.tab.meter != nil {
		e.tab.meter.Feed(content)
	}
}

// Trail takes trailers of the response.
func (e *Exchange) Trail(fields []match.Field) {
	if e.tab == nil {
		return
	}
	if code, err := strconv.Atoi(string(match.Value(fields, "grpc-status"))); err == nil {
		e.tab.Code = code
	}
	for i, lim := range e.limits {
		if lim.CostFrom.Kind == snapshot.SourceHeader {
			if figure, valid := usage.ParseFigure(match.Value(fields, lim.CostFrom.Name)); valid {
				e.tab.figures[i] = figure
			}
		}
	}
}

// Done settles all that is open. It comes before the response's last byte is sent, so that the
// client's next request finds it settled. With no response the charges stand, or to hang up
// would be a way not to pay.
func (e *Exchange) Done() {
	if e.tab == nil {
		return
	}
	if meter := e.tab.meter; meter != nil {
		figures := meter.Close()
		for i, lim := range e.limits {
			if figure, found := figures[lim.CostFrom.Name]; found && lim.CostFrom.Kind == snapshot.SourceBody {
				e.tab.figures[i] = figure
			}
		}
	}
	e.settle(true)
	e.tab = nil
	e.repay()
}

func (e *Exchange) settle(ended bool) {
	for i := range e.ticket.Asks {
		if ask := &e.ticket.Asks[i]; ask.Open() {
			if amount, certain := e.tab.owed(ask, e.tab.figures[i]); certain || ended {
				e.decider.quota.Settle(ask, amount)
			}
		}
	}
}

// owed returns what the request costs as things stand, and whether that is final.
func (t *tab) owed(ask *quota.Ask, figure int64) (amount int64, certain bool) {
	if ask.Limit.Algorithm == snapshot.Concurrency {
		return 0, false
	}
	counted, certain := t.Counts(ask.Limit.CountOnly)
	switch {
	case !counted:
		return 0, true
	case figure != Unknown:
		return figure, certain
	default:
		return ask.Cost(), certain && ask.Limit.CostFrom.Kind == ""
	}
}
