package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/oncall"
	"weir.dev/weir/internal/wire"
)

func jobsCommand() *cobra.Command {
	var filter oncall.JobFilter
	listing := jobVerb("list", "List the first 1000 pending requests", cobra.NoArgs, oncall.ListJobs, func([]string) oncall.JobFilter { return filter }, jobRows)
	listing.Flags().BoolVar(&filter.Failed, "failed", false, "list those that have used all their attempts instead")
	found := func(ids []string) []string {
		return append([]string{"Done for " + plural(len(ids), "job", "jobs") + "."}, ids...)
	}
	command := &cobra.Command{Use: "jobs", Short: "Look at, replay and drop deferred requests"}
	command.AddCommand(listing,
		jobVerb("show ID", "Show a request, without its body or credentials", cobra.ExactArgs(1), oncall.ShowJob, func(args []string) string { return args[0] },
			func(job oncall.JobDetail) []string {
				return slices.Concat(jobRows([]wire.JobState{job.JobState}), job.Head)
			}),
		jobVerb("replay ID...", "Deliver requests now, with all their attempts", cobra.MinimumNArgs(1), oncall.ReplayJobs, slices.Clone, found),
		jobVerb("drop ID...", "Delete requests for good", cobra.MinimumNArgs(1), oncall.DropJobs, slices.Clone, found))
	return command
}

func jobVerb[In, Out any](use, short string, args cobra.PositionalArgs, verb oncall.Verb[In, Out], input func([]string) In, rows func(Out) []string) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: args}
	connect, out := addClusterFlags(command), newOutput(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		c, err := connect()
		if err != nil {
			return err
		}
		answers, err := callVerb(command.Context(), c, verb, input(args))
		if err != nil {
			return err
		}
		return show(out, answers[0], func() { out.table(rows(answers[0])) })
	}
	return command
}

func jobRows(jobs []wire.JobState) []string {
	rows := []string{"ID\tSERVICE/POLICY/ROUTE\tSTATE\tATTEMPTS\tLAST STATUS\tBYTES"}
	for _, job := range jobs {
		state := "due"
		if job.Failed {
			state = "failed"
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s %s\t%d\t%d\t%d", job.ID, job.Queue, state, job.At.Format(time.RFC3339), job.Attempts, job.Status, job.Bytes))
	}
	return rows
}
