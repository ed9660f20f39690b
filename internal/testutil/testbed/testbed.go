// Package testbed runs the real programs for tests, in a temporary home. Start with [New] and [Bed].
//
// Each test binary builds them when it first needs them, unless one of these
// variables says where they are:
//
//	XFER_TEST_BIN       a folder with plain/ and race/, as scripts/test fills it
//	XFER_TEST_BINARY    an xfer-adapterd to test in place of this tree's
//	XFER_TEST_RELEASED  a folder in which each [Release] keeps its build between runs
package testbed

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// Need returns the path of a program. If the program is not on PATH, Need skips the test, or fails it if CI
// is set.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("CI needs %s: %v", program, err)
	}
	if err != nil {
		t.Skipf("needs %s", program)
	}
	return path
}

// A Bed is an empty home directory, with every program under cmd/ on its PATH.
type Bed struct {
	t      testing.TB
	Binary string
	Home   string // also the working directory
	Dir    registry.Dir
	Env    []string
}

// New returns a Bed that lasts as long as the test.
func New(t testing.TB) *Bed {
	t.Helper()
	return newBed(t, false)
}

// NewRaced is like [New], but its programs have the race detector if the test
// does. They start ten times more slowly, so use it only to test what the daemon
// does concurrently, and never with documents of several MiB.
func NewRaced(t testing.TB) *Bed {
	t.Helper()
	info, _ := debug.ReadBuildInfo()
	return newBed(t, slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}

func newBed(t testing.TB, race bool) *Bed {
	t.Helper()
	b := &Bed{t: t, Binary: Build(t, "cmd/xfer-adapterd", race), Home: ShortDir(t)}
	b.Dir = registry.Dir(filepath.Join(b.Home, ".pi", "xfer"))
	if err := os.Mkdir(b.Path("tmp"), 0o700); err != nil {
		t.Fatal(err)
	}
	b.Env = []string{
		"HOME=" + b.Home, "TMPDIR=" + b.Path("tmp"), pathWith(b.Binary),
		"GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}
	return b
}

// With returns a Bed in the same home that runs another xfer-adapterd, such as
// that of a [Release].
func (b *Bed) With(binary string) *Bed {
	other := *b
	other.Binary = binary
	other.Env = append(slices.Clone(b.Env), pathWith(binary))
	return &other
}

func pathWith(binary string) string { return "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH") }

// ShortDir is like t.TempDir, with a path that leaves room for a socket's name.
func ShortDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "xt") //nolint:usetesting // t.TempDir is too long
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// Path returns a path in the home directory.
func (b *Bed) Path(name string) string { return filepath.Join(b.Home, name) }

// Write creates a file, executable if it starts with #!, and returns its path.
func (b *Bed) Write(name, content string) string {
	b.t.Helper()
	mode := os.FileMode(0o600)
	if strings.HasPrefix(content, "#!") {
		mode = 0o700
	}
	path := b.Path(name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), mode)); err != nil {
		b.t.Fatal(err)
	}
	return path
}

// Read returns a file's content, or "" if it does not exist.
func (b *Bed) Read(name string) string {
	data, _ := os.ReadFile(b.Path(name))
	return string(data)
}

// Remove deletes files and folders, which must exist. It goes over a folder
// again if a running program wrote to it meanwhile.
func (b *Bed) Remove(paths ...string) {
	b.t.Helper()
	for _, path := range paths {
		_, err := os.Lstat(path)
		expect.OK(b.t, err)
		expect.Eventually(b.t, path+" to be empty", func() bool {
			err = os.RemoveAll(path)
			return !errors.Is(err, syscall.ENOTEMPTY)
		})
		expect.OK(b.t, err)
	}
}

// Program returns a command that runs any program in the Bed, and is killed if
// it outlasts the test.
func (b *Bed) Program(name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithCancel(context.Background())
	b.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = b.Home, slices.Clone(b.Env), 5*time.Second
	return cmd
}

// Command is [Bed.Program] for xfer-adapterd.
func (b *Bed) Command(args ...string) *exec.Cmd { return b.Program(b.Binary, args...) }

// A Result is the output and exit status of a command.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Try runs xfer-adapterd with the given stdin until it exits. Unlike [Bed.Run], it accepts any exit status.
func (b *Bed) Try(stdin string, args ...string) Result {
	b.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := b.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Start(); err != nil {
		b.t.Fatal(err)
	}
	defer time.AfterFunc(expect.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // the status says it all
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

// Run runs xfer-adapterd, which must succeed, and returns its stdout.
func (b *Bed) Run(args ...string) string {
	b.t.Helper()
	r := b.Try("", args...)
	if r.Status != 0 {
		b.t.Fatalf("xfer-adapterd %q: exit status %d\n%s%s", args, r.Status, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// Pending returns the pending records of a name.
func (b *Bed) Pending(name string) []store.Record {
	b.t.Helper()
	var records []store.Record
	_, err := store.Open(b.Dir.Inbox(name)).List(store.Query{}, func(e *store.Entry) error {
		records = append(records, e.Record)
		return nil
	})
	if err != nil {
		b.t.Fatal(err)
	}
	return records
}
