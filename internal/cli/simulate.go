package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/dryrun"
	"weir.dev/weir/internal/policyfile"
)

const chartWidth = 40

func simulateCommand() *cobra.Command {
	var paths []string
	var target target
	command := &cobra.Command{
		Use:   "simulate -f POLICY LOG",
		Short: "Replay an access log against policy files, and see who would be refused",
		Long: `Simulate replays an access log, in the combined format or as JSON lines, in the log's own time.
It uses the sidecar's matcher and the script that runs in Redis, and needs no cluster.`,
		Example: `  weir simulate -f policy.yaml access.log
  zcat access.log.gz | weir simulate -f policy.yaml -`,
		Args: cobra.ExactArgs(1),
	}
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, "a policy `FILE` or a directory of them; may be repeated")
	_ = command.MarkFlagRequired("filename")
	target.addFlags(command)
	out := newOutput(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		if args[0] == policyfile.Stdin && slices.Contains(paths, policyfile.Stdin) {
			return errors.New("only one of the policy and the log can come from standard input")
		}
		set, err := policyfile.Load(paths)
		if err != nil {
			return err
		}
		table, err := target.table(set.Services)
		if err != nil {
			return err
		}
		log := os.Stdin
		if args[0] != policyfile.Stdin {
			if log, err = os.Open(args[0]); err != nil {
				return err
			}
			defer log.Close()
		}
		progress := func(text string) {
			if isTerminal(command.ErrOrStderr()) {
				command.PrintErr("\r\x1b[K" + text)
			}
		}
		report, err := dryrun.Simulate(command.Context(), table, log, func(lines int) { progress(fmt.Sprintf("read %d lines", lines)) })
		progress("")
		if err != nil {
			return err
		}
		for _, bad := range report.Examples {
			command.PrintErrf("%s:%d: left out: %s\n", args[0], bad.Line, bad.Reason)
		}
		if report.Requests == 0 {
			return fmt.Errorf("found no request in %s: give plain text, in the combined format or with a JSON object on each line", args[0])
		}
		return show(out, report, func() { printSimulation(out, report) })
	}
	return command
}

func printSimulation(out *output, report *dryrun.Report) {
	out.printf("%d of %s would be refused (%.1f%%); %d matched no route.\n", report.Refused, plural(report.Requests, "request", "requests"),
		100*float64(report.Refused)/float64(report.Requests), report.Unmatched)
	if report.Unreadable > 0 {
		out.printf("%s\n", out.paint(false, "Left out "+plural(report.Unreadable, "line", "lines")+" that could not be read."))
	}
	for _, note := range report.Notes {
		out.printf("Note: %s.\n", note)
	}
	rows := []string{"\nPOLICY\tLIMIT\tPASSED\tREFUSED"}
	for _, limit := range report.Limits {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%d", limit.Policy, limit.Limit, limit.Passed, limit.Refused))
	}
	if len(report.Clients) > 0 {
		rows = append(rows, "\nCLIENT\tLIMIT\tREFUSED")
	}
	for _, client := range report.Clients {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d", client.Client, client.Limit, client.Refused))
	}
	rows = append(rows, "\nFROM (UTC)\tPASSED\tREFUSED\t░ passed  █ refused")
	timeline, tallest := report.Timeline, 1
	for _, span := range timeline.Spans {
		tallest = max(tallest, span.Passed+span.Refused)
	}
	bar := func(cell string, count int) string { return strings.Repeat(cell, (count*chartWidth+tallest-1)/tallest) }
	for i, span := range timeline.Spans {
		from := time.Unix(timeline.Start.Unix()+int64(i)*timeline.SpanSeconds, 0).UTC()
		rows = append(rows, fmt.Sprintf("%s\t%d\t%d\t%s%s", from.Format(time.DateTime), span.Passed, span.Refused,
			bar("░", span.Passed), out.paint(false, bar("█", span.Refused))))
	}
	out.table(rows)
}
