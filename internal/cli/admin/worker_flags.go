package admin

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
)

// workerFlags are the flags that define a worker without a config file. "up" and "service install" share them.
type workerFlags struct {
	host.Worker
	run, setup argv.Command
	check      optionalValue
	timeout    string
}

// An optionalValue is a flag whose value is optional. --check needs this, because pi-xfer's scripts run "up --check"
// with no value, while a worker's --check takes a command. The flag parser treats it as a boolean, and
// [workerFlags.parse] decides whether the next operand is its value.
type optionalValue struct {
	flags *pflag.FlagSet
	given bool
	// text is the value if it was written as --flag=VALUE. next is the index of the operand that follows the flag,
	// which may be the value if text is empty.
	text string
	next int
}

func (v *optionalValue) String() string { return "false" }
func (v *optionalValue) Type() string   { return "bool" }

func (v *optionalValue) Set(text string) error {
	if v.given, v.next = true, len(v.flags.Args()); text != "true" {
		v.text = text
	}
	return nil
}

func (f *workerFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.run, "run", "answer each task with this `COMMAND`: the document is its stdin, and its stdout the reply")
	flags.StringVar(&f.Agent, "agent", "", "answer each task with this `AGENT`: claude, codex, gemini, opencode, qwen, copilot, or a command")
	flags.StringVar(&f.Git, "git", "", "give each task a checkout of the repository at `DIR`, and reply with its changes")
	flags.Var(&f.setup, "setup", "a `COMMAND` to run before each task")
	f.check.flags = flags
	flags.VarPF(&f.check, "check", "", "a `COMMAND` that must pass before a task is done").NoOptDefVal = "true"
	flags.IntVar(&f.Jobs, "jobs", 1, "run up to `N` tasks at once")
	flags.StringVar(&f.timeout, "timeout", "", "how long a task may run, as a `DURATION`; its setup and its check each get as long (default 1h)")
	flags.StringVar(&f.Permissions, "permissions", "", "what the agent may do: `LEVEL` is none, read, edit or all (default read, or edit with --git)")
	flags.BoolVar(&f.Approvals, "approvals", false, "let the agent's other requests wait for approve, instead of refusing them")
}

// parse validates the flags, and stores the operand NAME, if there is one, in p.NameFlag. It returns the worker that
// the flags define, or nil if neither --run nor --agent was given.
func (f *workerFlags) parse(cmd *cobra.Command, p *cli.Place, operands []string) (_ *host.Worker, err error) {
	isWorker := f.run != nil || f.Agent != ""
	if c := &f.check; c.text == "false" && !isWorker {
		c.given = false
	} else if c.given && isWorker {
		if c.text == "" && c.next < len(operands) {
			c.text, operands = operands[c.next], append(operands[:c.next:c.next], operands[c.next+1:]...)
		}
		if f.Check, err = argv.Parse(c.text); err != nil {
			return nil, fmt.Errorf("--check: %w", err)
		}
	}
	for _, name := range []string{"git", "setup", "jobs", "timeout", "permissions", "approvals"} {
		if cmd.Flags().Changed(name) && !isWorker {
			return nil, fmt.Errorf("--%s is for a worker; add --agent NAME or --run COMMAND", name)
		}
	}
	switch {
	case f.check.given && !isWorker && (f.check.text != "" || f.check.next < len(operands)):
		return nil, errors.New("--check COMMAND is for a worker; add --agent NAME or --run COMMAND")
	case len(operands) > 1:
		return nil, fmt.Errorf("%q is one word too many; put a command in quotes, as in --run \"wc -w\"", operands[1])
	case len(operands) == 1 && p.NameFlag != "" && p.NameFlag != operands[0]:
		return nil, fmt.Errorf("the name is given as both %q and %q; give one", operands[0], p.NameFlag)
	case len(operands) == 1 && operands[0] == "":
		return nil, errors.New("the name is empty; give one, or leave it out")
	case len(operands) == 1:
		p.NameFlag = operands[0]
	}
	if !isWorker {
		return nil, nil
	}
	if f.Jobs < 1 {
		return nil, errors.New("--jobs must be 1 or more")
	}
	if f.timeout != "" {
		if f.Timeout, err = config.ParseDuration(f.timeout); err != nil {
			return nil, fmt.Errorf("--timeout: %w", err)
		}
	}
	if f.Run, f.Setup = f.run, f.setup; f.Git != "" {
		f.Git, err = filepath.Abs(f.Git)
	}
	return &f.Worker, err
}

// args turns the worker's settings back into command-line flags, for a service to run with. Call parse first.
func (f *workerFlags) args() (args []string) {
	add := func(name, value string) {
		if value != "" {
			args = append(args, "--"+name+"="+value)
		}
	}
	add("run", f.run.String())
	add("agent", f.Agent)
	add("git", f.Git)
	add("setup", f.setup.String())
	if f.Check != nil {
		args = append(args, "--check", argv.Join(f.Check...))
	}
	if f.Jobs > 1 {
		add("jobs", strconv.Itoa(f.Jobs))
	}
	add("timeout", f.timeout)
	add("permissions", f.Permissions)
	if f.Approvals {
		args = append(args, "--approvals")
	}
	return args
}
