// Package cli holds the commands of the weir program.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/policyfile"
)

// Main runs the command line in args, whose first is the program's name, and returns the exit status.
func Main(ctx context.Context, version string, args []string, stdout, stderr io.Writer) int {
	if build, known := debug.ReadBuildInfo(); known {
		version = cmp.Or(version, build.Main.Version)
	}
	root := &cobra.Command{
		Use:           "weir",
		Short:         "Weir puts cluster-wide rate limits on Kubernetes Services",
		Version:       fmt.Sprintf("%s (%s %s/%s)", version, runtime.Version(), runtime.GOOS, runtime.GOARCH),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl weir"}
	}
	root.AddCommand(checkCommand(), runCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Fprintln(stdout, root.DisplayName(), "version", root.Version) },
	})
	root.AddCommand(statusCommand(), explainCommand(), topCommand(), resetCommand(), jobsCommand(), doctorCommand(), simulateCommand())
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
	})
	root.SetArgs(args[1:])
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	var faults policyfile.Faults
	switch {
	case err == nil:
		return 0
	case errors.As(err, &faults):
		fmt.Fprintln(stderr, faults)
	default:
		fmt.Fprintln(stderr, "error:", err)
	}
	return 1
}

// takeFiles lets a command take files both as arguments and, like kubectl, after -f. They are in paths when it runs.
func takeFiles(command *cobra.Command, paths *[]string) {
	command.Flags().StringArrayVarP(paths, "filename", "f", nil, "a policy `FILE`, a directory of them, or - for standard input; may be repeated")
	command.Args = func(command *cobra.Command, args []string) error {
		*paths = append(*paths, args...)
		if len(*paths) == 0 {
			return fmt.Errorf("name a policy file: %s -f policy.yaml", command.CommandPath())
		}
		return nil
	}
}
