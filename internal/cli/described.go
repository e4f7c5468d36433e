package cli

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/dryrun"
	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
)

// described is a request that the user describes, much as for curl.
type described struct {
	target
	method, ip, body, claims string
	headers                  []string
}

// matched is what a described request meets.
type matched struct {
	routes []*match.Route
	asks   []match.Ask
	// deferring is the route that sets the deferral, if any does.
	deferral  decide.Deferral
	deferring *match.Route
	// clients has the client's address, as each policy reads it.
	clients  map[string]netip.Addr
	disabled bool
}

func (d *described) addFlags(command *cobra.Command) {
	d.target.addFlags(command)
	flags := command.Flags()
	flags.StringVarP(&d.method, "method", "X", "", "the request's `METHOD` (default GET, or POST with --data)")
	flags.StringVar(&d.ip, "ip", "", "the `ADDRESS` that the connection comes from")
	flags.StringArrayVarP(&d.headers, "header", "H", nil, "a header, as `'Name: value'`; may be repeated")
	flags.StringVarP(&d.body, "data", "d", "", "the request's `BODY`: JSON or a form, unless -H gives another Content-Type")
	flags.StringVar(&d.claims, "claims", "", "the claims of the request's token, as `JSON`")
	command.Args, command.ValidArgsFunction = cobra.ExactArgs(1), cobra.NoFileCompletions
}

func (d *described) request(path string) (*match.Request, error) {
	if !strings.HasPrefix(path, "/") && !strings.Contains(path, "://") {
		return nil, fmt.Errorf("%q is neither a path such as /login nor a URL", path)
	}
	r := &match.Request{Method: []byte("GET"), Target: []byte(path), Body: []byte(d.body)}
	if d.method != "" {
		r.Method = []byte(strings.ToUpper(d.method))
	} else if d.body != "" {
		r.Method = []byte("POST")
	}
	if d.ip != "" {
		peer, err := netip.ParseAddr(strings.TrimSpace(d.ip))
		if err != nil {
			return nil, fmt.Errorf("--ip takes an address such as 203.0.113.7: %w", err)
		}
		r.Peer = peer.Unmap()
	}
	headers := d.headers
	if d.claims != "" {
		if !json.Valid([]byte(d.claims)) {
			return nil, errors.New(`--claims takes JSON, such as '{"sub": "42"}'`)
		}
		// e30 is {} in base64, for a header and a signature that nothing reads.
		headers = append(headers, "Authorization: Bearer e30."+base64.RawURLEncoding.EncodeToString([]byte(d.claims))+".e30")
	}
	for _, header := range headers {
		name, value, found := strings.Cut(header, ":")
		if !found {
			return nil, errors.New("a header has no colon: write -H 'Name: value'")
		}
		r.Fields = append(r.Fields, match.Field{Name: []byte(strings.TrimSpace(name)), Value: []byte(strings.TrimSpace(value))})
	}
	if d.body != "" && !json.Valid(r.Body) && match.Value(r.Fields, "content-type") == nil {
		r.Fields = append(r.Fields, match.Field{Name: []byte("Content-Type"), Value: []byte("application/x-www-form-urlencoded")})
	}
	return r, nil
}

func (d *described) match(path string, services []snapshot.Service, facts dryrun.Facts) (*matched, error) {
	request, err := d.request(path)
	if err != nil {
		return nil, err
	}
	table, err := d.table(services)
	if err != nil {
		return nil, err
	}
	m := &matched{routes: table.Match(request), clients: map[string]netip.Addr{}}
	for _, route := range m.routes {
		if d.ip != "" {
			m.clients[route.Policy.Name] = request.Client(&route.Policy.ClientIP, facts)
		}
	}
	m.asks = dryrun.Gather(nil, m.routes, request, facts)
	m.deferral, m.deferring = decide.DeferralOf(request, m.routes)
	return m, nil
}

// matchLive matches against the snapshots that limiterd has in force.
func (d *described) matchLive(ctx context.Context, c *cluster, path string) (*matched, error) {
	rules, err := callVerb(ctx, c, oncall.Rules, struct{}{})
	if err != nil {
		return nil, err
	}
	if len(rules[0].Services) == 0 {
		return nil, fmt.Errorf("no policy is in force in namespace %s: name another with -n, or see 'weir status'", c.namespace)
	}
	var lookupErr error
	callers := map[netip.Addr]wire.Caller{{}: {}} // With no --ip there is nobody to ask about.
	m, err := d.match(path, rules[0].Services, dryrun.Facts{Lookup: func(addr netip.Addr) wire.Caller {
		if _, known := callers[addr]; !known && lookupErr == nil {
			var found []wire.Caller
			if found, lookupErr = callVerb(ctx, c, oncall.Caller, addr); lookupErr == nil {
				callers[addr] = found[0]
			}
		}
		return callers[addr]
	}})
	if err = errors.Join(err, lookupErr); err != nil {
		return nil, err
	}
	m.disabled = rules[0].Disabled
	return m, nil
}

// needAddress fails if a limit's key depends on an address that the user has not given.
func (d *described) needAddress(asks []match.Ask) error {
	for _, ask := range asks {
		if ask.Limit.PerClient && d.ip == "" {
			return fmt.Errorf("limit %s counts each client apart: say which with --ip ADDRESS ('weir top' shows the busiest)", ask.Limit.Name)
		}
	}
	return nil
}

// stored reports whether the ask has a counter in Redis.
func stored(ask match.Ask) bool { return ask.Uncountable == nil && !ask.Limit.PerPod }

func countersOf(asks []match.Ask) (counters []oncall.Counter) {
	ticket := dryrun.Ticket(asks)
	for i, ask := range asks {
		if stored(ask) {
			counters = append(counters, oncall.Counter{Limit: ask.Limit.ID, Key: ask.Key.Hash, Tier: ask.Key.Tier, Cost: ticket.Asks[i].Cost()})
		}
	}
	return counters
}
