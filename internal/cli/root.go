// Package cli holds the commands of every day, which xfer and xfer-adapterd both
// have, and what all commands share: flags, output and exit statuses. The other
// commands are in package admin.
//
// Each command has a file, which turns flags into a call and its result into text.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// exitTimeout is the status of a command whose wait ran out.
const exitTimeout = 3

// An Exit ends the program with a status other than the usual 1, after
// reporting its error if it has one.
type Exit struct {
	Status int
	Err    error
	// outcome is set if the error is that of a send.
	outcome handoff.Outcome
}

func (e *Exit) Error() string { return fmt.Sprint(e.Err) }
func (e *Exit) Unwrap() error { return e.Err }

// Main runs the command that the program's arguments name. If that fails, it
// reports the error and exits. For a command that is not an everyday one, or that needs the
// Mesh, it calls all, which returns a root that has every command.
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

// Fail reports an error, and exits with status 1 or with that of an [Exit].
func Fail(err error) {
	e := &Exit{Status: 1, Err: err}
	if errors.As(err, &e); e.Err != nil {
		JSON = JSON || asksForJSON(os.Args[1:])
		// pi-xfer's gateway reads the last word of stderr, so nothing may follow.
		diagnose(diagnostic{Error: e.Err.Error(), Status: e.Status, Outcome: e.outcome}, "❌ "+inert.Text(e.Err.Error()))
	}
	os.Exit(e.Status)
}

// asksForJSON finds --json in arguments that could not be parsed.
func asksForJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json")
}

// execute runs the command that args name, and returns it.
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

// Root returns a program with the commands of every day, and the flags that all
// of its commands take.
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

// Group returns a command that only holds others. Without one of them it
// prints its help to stderr and fails.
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

// opening returns a command's RunE, which calls run with what open returns.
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
		return fmt.Errorf("unknown command %q; did you mean %s?", word, near[0])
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
