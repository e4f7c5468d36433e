// Command weir checks and runs rate-limit policies. Named kubectl-weir, it is a kubectl plugin.
package main

import (
	"context"
	"os"

	"weir.dev/weir/internal/cli"
)

// version is set by the Makefile.
var version string

func main() {
	os.Exit(cli.Main(context.Background(), version, os.Args, os.Stdout, os.Stderr))
}
