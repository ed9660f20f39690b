// Package cli implements the everyday commands, which are in both xfer and xfer-adapterd. It also has the code that
// all commands share: flags, output and exit statuses. The other commands are in package admin.
//
// Start with [Main] and [Root], and then read ask.go for a typical command. A command only parses its arguments,
// calls another package (usually mailbox) to do the work, and prints the result.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// exitTimeout is the exit status of a command whose wait timed out.
const exitTimeout = 3

// An Exit is an error that sets the program's exit status, which is 1 for any other error. [Fail] prints Err before
// it exits, unless Err is nil.
type Exit struct {
	Status int
	Err    error
	// outcome is set if the error comes from a failed send.
	outcome handoff.Outcome
}

func (e *Exit) Error() string { return fmt.Sprint(e.Err) }
func (e *Exit) Unwrap() error { return e.Err }

// Main runs the command that the program's arguments name. If the command fails, Main prints the error and exits.
//
// Main first looks among the everyday commands. For any other command, for the top-level help, and for a command that
// turns out to need the Mesh, it calls all. That function must either return a root that has every command, or hand
// over to another program and never return.
func Main(all func() *cobra.Command) {
	root, _ := Root()
	if cmd, _, err := root.Find(os.Args[1:]); err != nil || cmd == root || cmd.Name() == "help" {
		root = all()
	}
	cmd, err := execute(root, os.Args[1:])
	if errors.Is(err, errNeedsMesh) {
		cmd, err = execute(all(), os.Args[1:])
	}
	if err != nil {
		pointOutOfSandbox(cmd, err)
		Fail(err)
	}
}

// Fail prints err to stderr and exits. The exit status is 1, unless err is or wraps an [Exit].
func Fail(err error) {
	e := &Exit{Status: 1, Err: err}
	if errors.As(err, &e); e.Err != nil {
		JSON = JSON || asksForJSON(os.Args[1:])
		// pi-xfer's gateway reads the last word of stderr, so print nothing after the error.
		diagnose(diagnostic{Error: e.Err.Error(), Status: e.Status, Outcome: e.outcome}, "❌ "+inert.Text(e.Err.Error()))
	}
	os.Exit(e.Status)
}

// asksForJSON reports whether args contain the flag --json. Fail needs it when the arguments could not be parsed.
func asksForJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json")
}

// execute runs the command that args name, and returns that command and its error.
func execute(root *cobra.Command, args []string) (*cobra.Command, error) {
	ctx := context.Background()
	cmd, rest, err := root.Find(args)
	if err == nil {
		makeStrict(cmd)
	}
	if err == nil && cmd.Annotations["words"] != "" && !slices.Equal(rest, []string{"-h"}) {
		line, err := splitWords(cmd, rest)
		if err != nil {
			return cmd, err
		}
		ctx, args = context.WithValue(ctx, literalKey{}, len(line.literal)), line.args(cmd)
	}
	root.SetArgs(args)
	return root.ExecuteContextC(ctx)
}

// Root returns a root command that has the everyday commands, and the Place that receives its --dir and --name flags.
func Root() (*cobra.Command, *Place) {
	p := new(Place)
	root := Group("xfer", "give tasks to coding agents and scripts, and get the replies",
		`  xfer up dev --agent claude --git . --check "npm test" &
  id=$(xfer ask dev "Add the parser" -q)
  xfer land $id --check "npm test" --wait 1h`)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Version = Version()
	root.SetVersionTemplate("xfer-adapterd version {{.Version}}\n")
	p.register(root)
	root.PersistentFlags().BoolVar(&JSON, "json", false, "print JSON, one object a line; errors too")
	root.AddCommand(askCommand(p), tellCommand(p), replyCommand(p), waitCommand(p), tasksCommand(p), cancelCommand(p), retryCommand(p), threadCommand(p),
		approveCommand(p), applyCommand(p), landCommand(p), inboxCommand(p), listCommand(p), groupCommand(p), pauseCommand(p), resumeCommand(p), forgetCommand(p),
		sendCommand(p), hookCommand(p))
	addHelp(root)
	// pi-xfer accepts --h for --help.
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "h" {
			return "help"
		}
		return pflag.NormalizedName(name)
	})
	root.SetFlagErrorFunc(explainFlagError)
	return root, p
}

// Group returns a command that only holds subcommands. If it is run without a subcommand, it prints its help to
// stderr and fails.
func Group(use, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: use, Short: short, Example: example, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errUnknownCommand(cmd, args[0])
			}
			if JSON {
				return fmt.Errorf("a command is missing; see %s --help", cmd.CommandPath())
			}
			cmd.SetOut(os.Stderr)
			return &Exit{Status: 1, Err: cmd.Help()}
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// opening returns a RunE function that calls open and, if that succeeds, passes the result to run.
func opening[T any](open func() (T, error), run func(*cobra.Command, T, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		opened, err := open()
		if err != nil {
			return err
		}
		return run(cmd, opened, args)
	}
}

func errUnknownCommand(parent *cobra.Command, word string) error {
	for _, group := range parent.Commands() {
		if sub, _, _ := group.Find([]string{word}); sub != group {
			return fmt.Errorf("unknown command %q; did you mean %s %s?", word, group.Name(), sub.Name())
		}
	}
	if near := parent.SuggestionsFor(word); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", word, strings.Join(near[:min(len(near), 3)], " or "))
	}
	return fmt.Errorf("unknown command %q; see %s", word, listOf(parent))
}

// listOf returns the command line that lists the commands under parent.
func listOf(parent *cobra.Command) string {
	if !parent.HasParent() {
		return "xfer help all"
	}
	return parent.CommandPath() + " --help"
}
