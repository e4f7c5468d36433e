package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/oncall"
)

// checkup is one thing that doctor checks. After a vital one fails, the rest could only repeat it.
type checkup struct {
	name  string
	vital bool
	run   func(context.Context, *cluster) error
	fix   string
}

type finding struct {
	Check string `json:"check"`
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`
	Fix   string `json:"fix,omitempty"`
}

const weirPods = "kubectl get pods -A -l app.kubernetes.io/name=weir"

var checkups = []checkup{
	{"policies can be read", true, func(ctx context.Context, c *cluster) error {
		_, err := policyStatuses(ctx, c, c.namespace)
		return err
	}, "check --context and -n, that you hold the view role there, and that the chart is installed"},
	{"the operator answers", true, func(ctx context.Context, c *cluster) error {
		_, err := callVerb(ctx, c, oncall.Image, struct{}{})
		return err
	}, "see '" + weirPods + "', and let the API server reach the operator's port 9443"},
	{"limiterd answers", true, func(ctx context.Context, c *cluster) error {
		_, err := callVerb(ctx, c, oncall.Health, struct{}{})
		return err
	}, "see '" + weirPods + "', and let the operator reach limiterd's port 7444"},
	{"Redis takes writes", false, func(ctx context.Context, c *cluster) error {
		replicas, err := callVerb(ctx, c, oncall.Health, struct{}{})
		if slices.ContainsFunc(replicas, func(r oncall.Replica) bool { return r.StoreFailing }) {
			return errors.New("limits are degraded to their failure modes")
		}
		return err
	}, "limiterd's log names the cause: look at Redis's pod, address, password and memory"},
	{"every policy is in force", false, func(ctx context.Context, c *cluster) error {
		policies, err := policyStatuses(ctx, c, c.namespace)
		for _, policy := range policies {
			if !policy.Ready {
				err = errors.Join(err, fmt.Errorf("%s is %s: %s", policy.Name, policy.Reason, policy.Message))
			}
		}
		return err
	}, "do as each message says, then see 'weir status'"},
	{"sidecars are up to date", false, func(ctx context.Context, c *cluster) error {
		commands, err := restarts(ctx, c, c.namespace)
		if len(commands) > 0 {
			return errors.New(strings.Join(commands, "\n"))
		}
		return err
	}, "replace the pods with those commands"},
}

func doctorCommand() *cobra.Command {
	command := &cobra.Command{Use: "doctor", Short: "Check the installation as a namespace sees it, with a fix for each fault", Args: cobra.NoArgs}
	connect, out := addClusterFlags(command), newOutput(command)
	command.RunE = func(*cobra.Command, []string) error {
		c, err := connect()
		if err != nil {
			return err
		}
		var findings []finding
		var failed error
		for _, check := range checkups {
			err := check.run(command.Context(), c)
			if err == nil {
				findings = append(findings, finding{Check: check.name, OK: true})
				continue
			}
			findings, failed = append(findings, finding{check.name, false, err.Error(), check.fix}), errors.New("a check failed")
			if check.vital {
				break
			}
		}
		return errors.Join(failed, show(out, findings, func() {
			for _, f := range findings {
				if f.OK {
					out.printf("%s    %s\n", out.paint(true, "ok"), f.Check)
				} else {
					out.printf("%s  %s\n      %s\n      fix: %s\n", out.paint(false, "FAIL"), f.Check, strings.ReplaceAll(f.Error, "\n", "\n      "), f.Fix)
				}
			}
		}))
	}
	return command
}
