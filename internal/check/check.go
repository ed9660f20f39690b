// Package check runs a project's own commands in a checkout: the setup, which installs the project's dependencies,
// and the check, which tests the project. Start reading at [Runner.Run].
package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/child/capture"
	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/child/proctree"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/secret"
)

// maxOutput is how much of the end of a command's output is kept, in bytes.
const maxOutput = 16 << 10

// A Runner holds the settings with which commands are run.
type Runner struct {
	Dir string
	Env []string
	// Timeout limits each command. 0 means no limit.
	Timeout time.Duration
	// Secrets are masked in a [Failure].
	Secrets secret.Mask
	// Show, if set, gets each line of the output as it comes, safe for a terminal.
	Show func(line string)
}

// A Failure is the error for a command that ran and failed, or could not be started.
type Failure struct {
	// Reason says on one line what failed, and how.
	Reason string
	// Output is the end of the command's output, made safe for a terminal.
	Output string
}

func (f *Failure) Error() string { return f.Reason }

// Report returns the reason and the output.
func (f *Failure) Report() string {
	if f.Output == "" {
		return f.Reason + ". It printed nothing.\n"
	}
	return f.Reason + ". The end of its output:\n\n" + f.Output
}

// Run runs command and waits for it, and then kills any processes that it left behind. role is "setup" or "check",
// and is used in the error. The error is a [*Failure], unless ctx ended first.
func (r Runner) Run(ctx context.Context, role string, command argv.Command) error {
	return r.Record(ctx, fmt.Sprintf("the %s (%s)", role, inert.Short(argv.Join(command...), 200)), func(read func(io.Reader)) error {
		limited := ctx
		if r.Timeout > 0 {
			var cancel context.CancelFunc
			limited, cancel = context.WithTimeout(ctx, r.Timeout)
			defer cancel()
		}
		err := r.run(limited, command, read)
		if err != nil && limited.Err() != nil {
			return fmt.Errorf("it timed out after %v", r.Timeout)
		}
		return err
	})
}

// Record calls run, which must pass each stream of some program's output to read. If run
// fails, Record returns a [*Failure] that has the end of that output.
func (r Runner) Record(ctx context.Context, what string, run func(read func(io.Reader)) error) error {
	var mu sync.Mutex
	var tail []string
	size := 0
	err := run(capture.Lines(func(raw []byte) {
		mu.Lock()
		defer mu.Unlock()
		line := inert.Text(withoutColours(string(raw)))
		if r.Show != nil {
			r.Show(line)
		}
		for tail, size = append(tail, line), size+len(line)+1; size > maxOutput && len(tail) > 1; tail = tail[1:] {
			size -= len(tail[0]) + 1
		}
	}))
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	f := &Failure{Reason: r.Secrets.Text(what + " failed: " + inert.Line(err.Error()))}
	if len(tail) > 0 {
		f.Output = r.Secrets.Text(strings.Join(tail, "\n") + "\n")
	}
	return f
}

var colour = regexp.MustCompile("\x1b\\[[0-9;]*[mK]")

func withoutColours(line string) string { return colour.ReplaceAllString(line, "") }

func (r Runner) run(ctx context.Context, command argv.Command, read func(io.Reader)) error {
	path, err := command.Locate(r.Dir, r.Env)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path, command[1:]...)
	cmd.Dir, cmd.Env = r.Dir, append(slices.Clone(r.Env), "PWD="+r.Dir)
	proctree.StopOnCancel(cmd)
	group, err := procgroup.New()
	if err != nil {
		return err
	}
	defer group.Kill()
	drain, err := capture.Start(group, cmd, read, read)
	if err != nil {
		return err
	}
	err = cmd.Wait()
	group.Kill()
	drain()
	return err
}

// AsFailure returns the [*Failure] that err is or wraps, or nil.
func AsFailure(err error) *Failure {
	f, _ := errors.AsType[*Failure](err)
	return f
}
