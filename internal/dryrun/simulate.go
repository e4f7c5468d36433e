package dryrun

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"weir.dev/weir/internal/accesslog"
	"weir.dev/weir/internal/busiest"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd/store"
	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
)

const (
	maxLine = 256 << 10
	// maxLateness allows for servers that log a request's start once it has ended.
	maxLateness    = 5 * time.Minute
	batchCharges   = 256
	trackedClients = 10_000
	shownClients   = 10
	progressEvery  = 50_000
)

var (
	errLong = errors.New("longer than 256 KiB")
	errLate = errors.New("over 5 minutes older than a line before it: sort the log by time")
)

type simulation struct {
	Report
	table   *match.Table
	store   *store.Replay
	limits  map[uint64]*LimitReport
	clients *busiest.Counter[clientKey, ClientReport]
	now     time.Time

	request match.Request
	asks    []match.Ask
	// batch has the requests of one instant, and charged the ask behind each of its charges.
	batch   wire.Batch
	charged []match.Ask
}

type clientKey struct {
	limit uint64
	hash  wire.Key
}

// Simulate replays a log against the routes, with Shadow limits enforced. It calls progress now and then.
func Simulate(ctx context.Context, table *match.Table, log io.Reader, progress func(lines int)) (*Report, error) {
	s := &simulation{table: table, limits: map[uint64]*LimitReport{}, clients: busiest.New[clientKey, ClientReport](trackedClients)}
	var err error
	if s.store, err = store.NewReplay(s.adaptLimits()); err != nil {
		return nil, err
	}
	lines := bufio.NewReaderSize(transform.NewReader(log, unicode.BOMOverride(transform.Nop)), maxLine)
	var entry accesslog.Entry
	for number := 1; ctx.Err() == nil; number++ {
		line, long, err := lines.ReadLine()
		// The rest of a long line is read only to skip it.
		for more := long; more && err == nil; {
			_, more, err = lines.ReadLine()
		}
		if long {
			s.leaveOut(number, errLong)
		}
		switch {
		case errors.Is(err, io.EOF):
			return s.finish()
		case err != nil:
			return nil, err
		case number%progressEvery == 0:
			progress(number)
		}
		if long || len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if err := entry.Parse(line); err != nil {
			s.leaveOut(number, err)
		} else if s.now.Sub(entry.Time) > maxLateness {
			s.leaveOut(number, errLate)
		} else if err := s.add(&entry); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

func (s *simulation) note(text string) {
	if !slices.Contains(s.Notes, text) {
		s.Notes = append(s.Notes, text)
	}
}

// adaptLimits returns the limits as the store must see them, where each request ends as it begins.
func (s *simulation) adaptLimits() map[uint64]*snapshot.Limit {
	limits := map[uint64]*snapshot.Limit{}
	for _, route := range s.table.Routes {
		if len(route.Policy.ClientIP.TrustedNamespaces) > 0 {
			s.note(route.Policy.Name + ": proxies are trusted by CIDR only, as a log does not name namespaces")
		}
		if route.Defer != nil {
			s.note(route.Name + ": requests that it would defer for want of quota count as refused, and are not delivered later")
		}
		for _, limit := range route.Limits {
			if limit.Algorithm == snapshot.Concurrency {
				s.note(limit.Name + ": left out, as a log does not say which requests overlapped")
				continue
			}
			if limit.PerPod {
				s.note(limit.Name + ": counted as if one pod had served the whole log")
			}
			if limit.CostFrom.Kind != "" {
				s.note(limit.Name + ": charged its fixed cost, as a log has no responses")
			}
			if limit.MaxDelay > 0 && limit.Algorithm != snapshot.TokenBucket {
				s.note(limit.Name + ": requests that maxDelay would hold count as refused")
			}
			limit.PerPod, limit.Shadow, limit.CountOnly, limit.CostFrom = false, false, nil, snapshot.Source{}
			limits[limit.ID], s.limits[limit.ID] = &limit, &LimitReport{Policy: route.Policy.Name, Limit: limit.Name}
			s.Limits = append(s.Limits, s.limits[limit.ID])
		}
	}
	return limits
}

func (s *simulation) add(entry *accesslog.Entry) error {
	if entry.Time.After(s.now) || len(s.charged) >= batchCharges {
		if err := s.flush(); err != nil {
			return err
		}
	}
	if entry.Time.After(s.now) {
		s.now = entry.Time
	}
	s.Requests++
	r := &s.request
	r.Reset()
	r.Method, r.Target, r.Peer = []byte(entry.Method), []byte(entry.Target), entry.Peer
	for _, header := range entry.Headers {
		r.Fields = append(r.Fields, match.Field{Name: []byte(header.Name), Value: []byte(header.Value)})
	}
	routes := s.table.Match(r)
	if len(routes) == 0 {
		s.Unmatched++
	}
	s.asks = slices.DeleteFunc(Gather(s.asks[:0], routes, r, Facts{}), func(ask match.Ask) bool { return s.limits[ask.Limit.ID] == nil })
	if i := slices.IndexFunc(s.asks, func(ask match.Ask) bool { return ask.Uncountable != nil }); i >= 0 {
		s.note(s.asks[i].Limit.Name + ": refused where " + s.asks[i].Uncountable.Error())
		s.limits[s.asks[i].Limit.ID].Refused++
		s.conclude(true)
	} else if len(s.asks) == 0 {
		s.conclude(false)
	} else {
		s.charge(entry.Status)
	}
	return nil
}

// charge adds the request's asks to the batch. What countOnly would refund is only checked.
func (s *simulation) charge(status int) {
	s.batch.Charges = Ticket(s.asks).AppendCharges(s.batch.Charges)

	// A log has no gRPC codes, so any line may have had a listed one.
	outcome := decide.Outcome{Status: status, GRPC: true, Code: decide.Unknown}
	for _, ask := range s.asks {
		if counted, _ := outcome.Counts(ask.Limit.CountOnly); !counted {
			s.batch.Charges[len(s.charged)].Flags |= wire.CheckOnly
		}
		if ask.Key.Missing {
			s.note(ask.Limit.Name + ": lines that lack a value it counts by share one counter")
		}
		// The values lie in the request's memory, which the next one reuses.
		for v, value := range ask.Key.Values {
			ask.Key.Values[v] = bytes.Clone(value)
		}
		s.charged = append(s.charged, ask)
	}
}

func (s *simulation) flush() error {
	if len(s.charged) == 0 {
		return nil
	}
	answers, err := s.store.Decide(s.now, &s.batch)
	if err != nil {
		return err
	}
	first := 0
	for i, charge := range s.batch.Charges {
		if charge.Flags&wire.Last != 0 {
			s.tally(s.charged[first:i+1], answers[first:i+1])
			first = i + 1
		}
	}
	s.batch.Charges, s.charged = s.batch.Charges[:0], s.charged[:0]
	return nil
}

func (s *simulation) tally(asks []match.Ask, answers []wire.Answer) {
	refuses := func(answer wire.Answer) bool { return answer.Code != wire.Fits && answer.Code != wire.Crowded }
	refused := slices.ContainsFunc(answers, refuses)
	for i, answer := range answers {
		ask, limit := &asks[i], s.limits[asks[i].Limit.ID]
		if answer.Code == wire.Crowded {
			s.note(limit.Limit + ": had too many new keys in a period; their requests count as passed")
		}
		if !refused {
			limit.Passed++
		} else if refuses(answer) {
			limit.Refused++
			s.clients.Add(clientKey{ask.Limit.ID, ask.Key.Hash}, func() ClientReport {
				return ClientReport{Policy: limit.Policy, Limit: limit.Limit, Client: ask.Key.Describe(ask.Limit)}
			})
		}
	}
	s.conclude(refused)
}

func (s *simulation) conclude(refused bool) {
	if span := s.Timeline.at(s.now); refused {
		s.Refused++
		span.Refused++
	} else {
		span.Passed++
	}
}

func (s *simulation) finish() (*Report, error) {
	err := s.flush()
	byName := func(a, b ClientReport) int {
		return cmp.Or(cmp.Compare(a.Client, b.Client), cmp.Compare(a.Limit, b.Limit))
	}
	for _, entry := range s.clients.Top(shownClients, byName) {
		entry.Label.Refused = entry.Count
		s.Clients = append(s.Clients, entry.Label)
	}
	if s.clients.Inexact {
		s.note("so many clients were refused that the count of each is a lower bound")
	}
	return &s.Report, err
}
