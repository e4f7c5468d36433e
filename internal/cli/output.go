package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// output prints a command's result as text or as JSON.
type output struct {
	command *cobra.Command
	json    bool
}

func newOutput(command *cobra.Command) *output {
	o := &output{command: command}
	command.Flags().FuncP("output", "o", "print as `FORMAT`: text or json", func(format string) error {
		o.json = format == "json"
		if !o.json && format != "text" {
			return errors.New("use text or json")
		}
		return nil
	})
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	return o
}

// show prints the result as JSON, or else calls text.
func show[T any](o *output, result T, text func()) error {
	if o.json {
		return json.NewEncoder(o.command.OutOrStdout()).Encode(result)
	}
	text()
	return nil
}

func (o *output) printf(format string, args ...any) {
	fmt.Fprintf(o.command.OutOrStdout(), format, args...)
}

// table prints lines whose cells are divided by tabs.
func (o *output) table(lines []string) {
	w := tabwriter.NewWriter(o.command.OutOrStdout(), 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, strings.Join(lines, "\n"))
	_ = w.Flush()
}

// paint makes text green if it is good and red if not, on a terminal.
func (o *output) paint(good bool, text string) string {
	switch {
	case !isTerminal(o.command.OutOrStdout()) || os.Getenv("NO_COLOR") != "":
		return text
	case good:
		return "\x1b[32m" + text + "\x1b[0m"
	default:
		return "\x1b[31m" + text + "\x1b[0m"
	}
}

func isTerminal(w io.Writer) bool {
	file, is := w.(*os.File)
	return is && term.IsTerminal(int(file.Fd()))
}

func plural(count int, one, many string) string {
	if count == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", count, many)
}
