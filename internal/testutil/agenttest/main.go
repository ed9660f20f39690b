// Package agenttest runs real agent hosts, such as Claude Code, for tests. Each runs in a [testbed.Bed],
// against a [modeltest.Model], with a made-up API key. Start with [Host.Setup].
//
// It finds them in the directory that XFER_TEST_AGENTS names, which install.sh
// fills. Without that variable a test is skipped, or fails if CI is set.
//
// The whole table of hosts and scenarios is slow, so it runs only when
// XFER_TEST_ALL_HOSTS is set, as scripts/test --all-hosts does. Otherwise only
// Claude Code and Codex run, and only in tests that do not call [Slow].
package agenttest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const (
	dirVariable      = "XFER_TEST_AGENTS"
	allVariable      = "XFER_TEST_ALL_HOSTS"
	isolatedVariable = "XFER_TEST_ISOLATED"
)

var mainRan bool

// Main is the TestMain of a package that runs agent hosts, in place of
// [testbed.Main]. Where the system allows it, the tests run in namespaces of
// their own: they have no network but loopback, and leave no process behind.
func Main(m *testing.M) {
	mainRan = true
	expect.Patience = 5 * time.Minute
	if os.Getenv(dirVariable) == "" || os.Getenv(isolatedVariable) != "" {
		testbed.Main(m)
	}
	if out, err := isolated("true").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "agent hosts run without a network namespace: %v: %s\n", err, out)
		testbed.Main(m)
	}
	cmd := isolated(os.Args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		panic(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

// Slow skips a test unless XFER_TEST_ALL_HOSTS is set.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv(allVariable) == "" {
		t.Skip("this test of a real agent host runs with --all-hosts")
	}
}

func isolated(argv ...string) *exec.Cmd {
	args := []string{"--net", "--pid", "--mount-proc", "--kill-child"}
	if os.Geteuid() != 0 {
		args = append(args, "--map-current-user", "--keep-caps")
	}
	// The shell stays as process 1, to reap orphans.
	args = append(args, "sh", "-c", `PATH=$PATH:/usr/sbin ip link set lo up && "$@"; exit`, "sh")
	cmd := exec.Command("unshare", append(args, argv...)...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	return cmd
}

// programs returns the directory that has every host's command.
func programs(t testing.TB) string {
	t.Helper()
	if !mainRan {
		t.Fatal("TestMain must call agenttest.Main")
	}
	if runtime.GOOS != "linux" {
		t.Skip("agent hosts are tested only on Linux")
	}
	root := os.Getenv(dirVariable)
	if root == "" {
		const why = "this test needs the agent hosts: run internal/testutil/agenttest/install.sh DIR, and set " + dirVariable + "=DIR"
		if os.Getenv("CI") != "" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	dir, err := filepath.Abs(filepath.Join(root, "bin"))
	expect.OK(t, err)
	return dir
}

// Processes returns the ids of the processes whose HOME is the Bed's.
func Processes(bed *testbed.Bed) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		environ, _ := os.ReadFile(path)
		if slices.ContainsFunc(bytes.Split(environ, []byte{0}), func(v []byte) bool { return string(v) == "HOME="+bed.Home }) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// sweep kills what was started in a Bed. Hosts leave servers and hooks behind,
// in sessions of their own.
func sweep(t testing.TB, bed *testbed.Bed) {
	expect.Eventually(t, "the hosts' processes to end", func() bool {
		pids := Processes(bed)
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
		}
		return len(pids) == 0
	})
}
