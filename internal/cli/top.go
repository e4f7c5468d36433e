package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/wire"
)

const topClients = 10

// rates are in requests a second, summed over the sidecars.
type rates struct {
	Sidecars int          `json:"sidecars"`
	Limits   []limitRate  `json:"limits"`
	Clients  []clientRate `json:"clients"`
}

type limitName struct {
	Policy string `json:"policy"`
	Limit  string `json:"limit"`
}

type limitRate struct {
	limitName
	Passed        float64 `json:"passed"`
	Refused       float64 `json:"refused"`
	ShadowRefused float64 `json:"shadowRefused"`
}

type clientName struct {
	limitName
	Client string `json:"client"`
}

type clientRate struct {
	clientName
	Requests float64 `json:"requests"`
}

func topCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "top",
		Short: "Watch the rates of each limit, and the busiest clients",
		Long:  "Top refreshes each second on a terminal. Elsewhere, or with --once, it prints one second's traffic.",
		Args:  cobra.NoArgs,
	}
	once := command.Flags().Bool("once", false, "print one sample and exit")
	connect, out := addClusterFlags(command), newOutput(command)
	command.RunE = func(*cobra.Command, []string) error {
		c, err := connect()
		if err != nil {
			return err
		}
		ctx, live := command.Context(), !*once && !out.json && isTerminal(command.OutOrStdout())
		for {
			// With no sidecar to wait for, the answer comes at once.
			pace := time.After(time.Second)
			replicas, err := callVerb(ctx, c, oncall.Top, struct{}{})
			if live && ctx.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
			result := sumSamples(slices.Concat(replicas...))
			if !live {
				return show(out, result, func() { printRates(out, c.namespace, result) })
			}
			out.printf("\x1b[H\x1b[2J")
			printRates(out, c.namespace, result)
			<-pace
		}
	}
	return command
}

func sumSamples(samples []wire.Sample) rates {
	limits, clients := map[limitName]limitRate{}, map[clientName]clientRate{}
	for _, sample := range samples {
		for _, row := range sample.Limits {
			name := limitName{row.Policy, row.Limit}
			sum := limits[name]
			limits[name] = limitRate{
				name, sum.Passed + float64(row.Passed)/sample.Seconds, sum.Refused + float64(row.Refused)/sample.Seconds,
				sum.ShadowRefused + float64(row.ShadowRefused)/sample.Seconds,
			}
		}
		for _, row := range sample.Clients {
			name := clientName{limitName{row.Policy, row.Limit}, row.Client}
			clients[name] = clientRate{name, clients[name].Requests + float64(row.Requests)/sample.Seconds}
		}
	}
	busiest := slices.SortedFunc(maps.Values(clients), func(a, b clientRate) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Client, b.Client))
	})
	mostRefused := slices.SortedFunc(maps.Values(limits), func(a, b limitRate) int {
		return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.Policy, b.Policy), cmp.Compare(a.Limit, b.Limit))
	})
	return rates{Sidecars: len(samples), Limits: mostRefused, Clients: busiest[:min(len(busiest), topClients)]}
}

func printRates(out *output, namespace string, result rates) {
	out.printf("Requests a second in %s, from %s\n", namespace, plural(result.Sidecars, "sidecar", "sidecars"))
	rows := []string{"\nPOLICY\tLIMIT\tPASSED\tREFUSED\tSHADOW-REFUSED"}
	for _, limit := range result.Limits {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%.0f\t%.0f\t%.0f", limit.Policy, limit.Limit, limit.Passed, limit.Refused, limit.ShadowRefused))
	}
	rows = append(rows, "\nCLIENT\tPOLICY\tLIMIT\tREQUESTS")
	for _, client := range result.Clients {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%.0f", client.Client, client.Policy, client.Limit, client.Requests))
	}
	out.table(rows)
}
