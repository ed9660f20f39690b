// Package patch moves changes between git checkouts, using the system's git. Start reading at state.go for the
// types, then pack.go for making a patch and apply.go for applying one.
//
// A patch holds each file in the form in which git would store it, so each side's line endings and filters apply as
// they do for a commit. Git does all the comparing and merging. A [Checkout] of the user's is only read until a
// change is applied to it. A [Clone] is a checkout that we own.
package patch

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// A git runs commands in one folder.
type git struct {
	dir string
	env []string
	// lock is inherited by each command, so it stays locked until the command ends, even if this process is killed.
	lock *os.File
}

// overrides turn off the settings that could make git miss a change, refuse to read a file, or write extra files
// next to the index that we give it.
var overrides = []string{
	"-c", "core.fsmonitor=", "-c", "core.trustctime=true", "-c", "core.checkStat=default", "-c", "core.ignoreStat=false",
	"-c", "core.safecrlf=false", "-c", "core.splitIndex=false",
}

// keptVariables are the prefixes of the GIT_ variables that we pass on. The other GIT_ variables may point to
// another repository, as they do inside a git hook.
var keptVariables = []string{"GIT_CONFIG_", "GIT_EXEC_PATH=", "GIT_CEILING_", "GIT_SSH", "GIT_SSL_", "GIT_ASKPASS=", "GIT_AUTHOR_", "GIT_COMMITTER_"}

// Environ returns this process's environment, without the variables that would point
// git at another repository.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") && !slices.ContainsFunc(keptVariables, func(kept string) bool { return strings.HasPrefix(v, kept) })
	})
}

// userGit returns a git that runs in dir with the user's own config.
func userGit(dir string) git {
	return git{dir: dir, env: append(Environ(), "LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_TERMINAL_PROMPT=0", "GIT_NO_REPLACE_OBJECTS=1")}
}

// with returns g with more variables.
func (g git) with(env ...string) git {
	g.env = slices.Concat(g.env, env)
	return g
}

func (g git) command(args ...string) *exec.Cmd {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = g.dir, g.env
	if g.lock != nil {
		cmd.ExtraFiles = []*os.File{g.lock}
	}
	return cmd
}

// run returns what a command printed, even if it failed.
func (g git) run(stdin []byte, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := g.command(slices.Concat(overrides, args)...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, errors.New("patches need git, which is not on the PATH; install it")
	}
	if err != nil {
		return out, fmt.Errorf("git: %s: %w", inert.Short(strings.TrimSpace(stderr.String()), 500), err)
	}
	return out, nil
}

// do is like run, for a command whose output does not matter.
func (g git) do(stdin []byte, args ...string) error {
	_, err := g.run(stdin, args...)
	return err
}

// line is like run, for a command that prints one line.
func (g git) line(stdin []byte, args ...string) (string, error) {
	out, err := g.run(stdin, args...)
	return strings.TrimSuffix(string(out), "\n"), err
}

// fields is like run, for a command that ends each field with a NUL.
func (g git) fields(args ...string) ([]string, error) {
	out, err := g.run(nil, args...)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), err
}

// forEach runs a command that reads paths from stdin, unless there are none.
func (g git) forEach(paths []string, args ...string) error {
	if len(paths) == 0 {
		return nil
	}
	return g.do([]byte(strings.Join(paths, "\x00")+"\x00"), append(args, "-z", "--stdin")...)
}

// lines returns the input for a command that reads one item a line.
func lines(items ...string) []byte { return []byte(strings.Join(items, "\n") + "\n") }

// exitStatus returns the status of a command that ran and failed, or else 0.
func exitStatus(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}
