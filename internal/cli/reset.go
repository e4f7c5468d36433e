package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/match"
)

type cleared struct {
	Policy string `json:"policy"`
	Limit  string `json:"limit"`
	Key    string `json:"key"`
}

func resetCommand() *cobra.Command {
	var request described
	var only string
	command := &cobra.Command{
		Use:   "reset PATH",
		Short: "Clear the usage and bans of one client",
		Long: `Reset clears the counters of the request that you describe, as for explain, and records an Event.
A counter that other clients share is cleared only if --limit names it.`,
		Example: "  weir reset -n prod -X POST /login --ip 203.0.113.7",
	}
	request.addFlags(command)
	command.Flags().StringVar(&only, "limit", "", "clear only the limit of this `NAME`")
	connect, out := addClusterFlags(command), newOutput(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		c, err := connect()
		if err != nil {
			return err
		}
		m, err := request.matchLive(command.Context(), c, args[0])
		if err != nil {
			return err
		}
		asks := slices.DeleteFunc(m.asks, func(ask match.Ask) bool {
			if only != "" {
				return !stored(ask) || ask.Limit.Name != only
			}
			return !stored(ask) || shared(ask)
		})
		if len(asks) == 0 {
			return errors.New("nothing to clear: 'weir explain' lists this request's limits; name a shared one with --limit, and restart the pods for one of scope Pod")
		}
		if err := request.needAddress(asks); err != nil {
			return err
		}
		if _, err := callVerb(command.Context(), c, oncall.Reset, countersOf(asks)); err != nil {
			return err
		}
		var result []cleared
		rows := []string{"POLICY\tLIMIT\tCLEARED"}
		for _, ask := range asks {
			row := cleared{ask.Route.Policy.Name, ask.Limit.Name, ask.Key.Describe(ask.Limit)}
			result, rows = append(result, row), append(rows, fmt.Sprintf("%s\t%s\t%s", row.Policy, row.Limit, row.Key))
		}
		return show(out, result, func() { out.table(rows) })
	}
	return command
}

// shared reports whether nothing in the ask's key tells one client from another.
func shared(ask match.Ask) bool {
	personal := func(source snapshot.Source) bool {
		return source.Kind != snapshot.SourcePath && source.Kind != snapshot.SourceMethod && source.Kind != snapshot.SourceHost
	}
	return !ask.Limit.PerClient && (ask.Key.Missing || !slices.ContainsFunc(ask.Limit.By, personal))
}
