package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/policyfile"
)

func checkCommand() *cobra.Command {
	var paths []string
	command := &cobra.Command{
		Use:   "check FILE...",
		Short: "Find the mistakes in policy files, with no cluster",
		Long: `Check gives the verdict that a cluster would, naming the file, line, field and fix of each
mistake. It exits with 1 if there is a mistake, or no policy at all. Other Kubernetes objects are skipped.`,
		Example: `  weir check policy.yaml deploy/
  helm template ./chart | weir check -`,
		RunE: func(command *cobra.Command, _ []string) error {
			set, err := policyfile.Load(paths)
			if err != nil {
				return err
			}
			printSet(command.OutOrStdout(), set)
			return nil
		},
	}
	takeFiles(command, &paths)
	return command
}

func printSet(out io.Writer, set *policyfile.Set) {
	for _, policy := range set.Policies {
		limits := 0
		for _, route := range policy.Spec.Routes {
			limits += len(route.Limits)
		}
		fmt.Fprintf(out, "ok  %s/%s: %s on %s\n", policy.Namespace, policy.Name,
			plural(limits, "limit", "limits"), plural(len(policy.Spec.Routes), "route", "routes"))
	}
	if set.Skipped > 0 {
		fmt.Fprintf(out, "skipped %s\n", plural(set.Skipped, "object of another kind", "objects of other kinds"))
	}
}
