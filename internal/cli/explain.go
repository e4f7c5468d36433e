package cli

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/dryrun"
	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/policyfile"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/decide"
	"weir.dev/weir/sidecar/match"
)

type explanation struct {
	Refused  bool             `json:"refused"`
	Deferred bool             `json:"deferred,omitempty"`
	Verdict  string           `json:"verdict"`
	Routes   []explainedRoute `json:"routes"`
	Limits   []explainedLimit `json:"limits"`
}

type explainedRoute struct {
	Policy string     `json:"policy"`
	Route  string     `json:"route"`
	Client netip.Addr `json:"client,omitzero"`
}

type explainedLimit struct {
	Policy string `json:"policy"`
	Limit  string `json:"limit"`
	Key    string `json:"key"`
	Quota  string `json:"quota"`
	// Used is unknown for files, and for a limit that each pod counts by itself.
	Used         *int64 `json:"used,omitempty"`
	Banned       bool   `json:"banned,omitempty"`
	RetrySeconds int64  `json:"retrySeconds,omitempty"`
	State        string `json:"state"`
	refuses      bool
}

func explainCommand() *cobra.Command {
	var paths []string
	var request described
	command := &cobra.Command{
		Use:   "explain PATH",
		Short: "Show the limits that a request meets, their usage and the verdict, spending nothing",
		Example: `  weir explain -n prod -X POST /login --ip 203.0.113.7
  weir explain -f policy.yaml /api/orders -H 'X-Api-Key: KEY'`,
	}
	request.addFlags(command)
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "use this policy `FILE` and no cluster; may be repeated")
	connect, out := addClusterFlags(command), newOutput(command)
	command.RunE = func(_ *cobra.Command, args []string) (err error) {
		var result explanation
		if len(paths) > 0 {
			result, err = explainFiles(&request, args[0], paths)
		} else {
			result, err = explainLive(command.Context(), &request, args[0], connect)
		}
		if err != nil {
			return err
		}
		return show(out, result, func() { printExplanation(out, result) })
	}
	return command
}

func explainFiles(request *described, path string, files []string) (explanation, error) {
	set, err := policyfile.Load(files)
	if err != nil {
		return explanation{}, err
	}
	m, err := request.match(path, set.Services, dryrun.Facts{})
	if err != nil {
		return explanation{}, err
	}
	return explain(m, nil), request.needAddress(m.asks)
}

func explainLive(ctx context.Context, request *described, path string, connect func() (*cluster, error)) (explanation, error) {
	c, err := connect()
	if err != nil {
		return explanation{}, err
	}
	m, err := request.matchLive(ctx, c, path)
	if err != nil {
		return explanation{}, err
	}
	counters := countersOf(m.asks)
	if err := request.needAddress(m.asks); err != nil || len(counters) == 0 {
		return explain(m, nil), err
	}
	answers, err := callVerb(ctx, c, oncall.Usage, counters)
	if err != nil {
		return explanation{}, err
	}
	return explain(m, answers[0]), nil
}

// explain takes an answer for each stored counter, or none.
func explain(m *matched, answers []wire.Answer) explanation {
	result := explanation{Verdict: "passes"}
	for _, route := range m.routes {
		result.Routes = append(result.Routes, explainedRoute{route.Policy.Name, route.Name, m.clients[route.Policy.Name]})
	}
	ticket := dryrun.Ticket(m.asks)
	var refusing []string
	uncountable := false
	for i, ask := range m.asks {
		var answer *wire.Answer
		if stored(ask) && len(answers) > 0 {
			answer, answers = &answers[0], answers[1:]
		}
		limit := explainLimit(ask, ticket.Asks[i].Cost(), answer)
		result.Limits = append(result.Limits, limit)
		switch {
		case ask.Limit.Shadow:
		case limit.refuses:
			refusing, uncountable = append(refusing, limit.Limit), uncountable || ask.Uncountable != nil
			ticket.Asks[i].Code = limit.code()
		case limit.Used == nil:
			result.Verdict = "passes while its limits have room"
		}
	}
	names := strings.Join(refusing, " and ")
	switch {
	case m.disabled:
		result.Verdict = "passes, as Weir is installed with enforce=false"
	case len(m.routes) == 0:
		result.Verdict = "passes, as no route matches"
	case uncountable:
		result.Refused, result.Verdict = true, "refused by "+names
	case m.deferral == decide.Undeferrable:
		result.Refused, result.Verdict = true, "refused, as route "+m.deferring.Name+" defers every request and this kind cannot wait"
	case m.deferral == decide.DeferredAlways:
		result.Deferred, result.Verdict = true, "deferred by route "+m.deferring.Name+", and delivered within its limits"
	case m.deferral == decide.DeferredOverLimit && decide.MayWait(ticket):
		result.Deferred, result.Verdict = true, "deferred by route "+m.deferring.Name+", until there is room in "+names
	case len(refusing) > 0:
		result.Refused, result.Verdict = true, "refused by "+names
	}
	return result
}

// code is the store's word for a limit that refuses.
func (l *explainedLimit) code() wire.Code {
	if l.Banned {
		return wire.Banned
	}
	return wire.Over
}

func explainLimit(ask match.Ask, cost int64, answer *wire.Answer) explainedLimit {
	quota := ask.Limit.Tier(ask.Key.Tier)
	limit := explainedLimit{
		Policy: ask.Route.Policy.Name, Limit: ask.Limit.Name, Key: ask.Key.Describe(ask.Limit),
		Quota: fmt.Sprintf("%d per %s", quota.Count, snapshot.FormatPeriod(ask.Limit.Period)),
	}
	if ask.Limit.Algorithm == snapshot.Concurrency {
		limit.Quota = fmt.Sprintf("%d at once", quota.Count)
	} else if quota.Burst != quota.Count {
		limit.Quota += fmt.Sprintf(", burst %d", quota.Burst)
	}
	if answer != nil {
		limit.Used = new(quota.Burst - answer.Remaining)
	}
	switch {
	case ask.Uncountable != nil:
		limit.refuses, limit.Key, limit.State = true, "-", ask.Uncountable.Error()
	case cost > quota.Burst:
		limit.refuses, limit.State = true, "never has room"
	case ask.Limit.PerPod:
		limit.State = "counted in each pod"
	case answer == nil:
		limit.State = "applies"
	case answer.Code == wire.Fits:
		limit.State = "has room"
	case answer.Code == wire.Crowded:
		limit.State = "too many new keys, so counted in each pod"
	case answer.Code != wire.Banned && answer.Wait <= ask.Limit.MaxDelay:
		limit.State = "spent, so the request is held"
	default:
		limit.refuses, limit.Banned, limit.RetrySeconds = true, answer.Code == wire.Banned, int64(math.Ceil(answer.Wait.Seconds()))
		word := "spent"
		if limit.Banned {
			word = "banned"
		}
		limit.State = fmt.Sprintf("%s for %s", word, time.Duration(limit.RetrySeconds)*time.Second)
	}
	if ask.Limit.Shadow {
		limit.State += " (shadow)"
	}
	return limit
}

func printExplanation(out *output, result explanation) {
	out.printf("Verdict: %s\n", out.paint(!result.Refused, result.Verdict))
	for _, route := range result.Routes {
		out.printf("Route:   %s of policy %s", route.Route, route.Policy)
		if route.Client.IsValid() {
			out.printf(", for client %s", route.Client)
		}
		out.printf("\n")
	}
	if len(result.Limits) == 0 {
		return
	}
	rows := []string{"\nPOLICY\tLIMIT\tKEY\tUSED\tQUOTA\tSTATE"}
	for _, limit := range result.Limits {
		used := "-"
		if limit.Used != nil {
			used = fmt.Sprint(*limit.Used)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s\t%s", limit.Policy, limit.Limit, limit.Key, used, limit.Quota, out.paint(!limit.refuses, limit.State)))
	}
	out.table(rows)
}
