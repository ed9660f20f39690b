// Package servicetest runs a shell script against a real systemd user manager,
// which lives in namespaces and a cgroup of its own and leaves nothing behind.
package servicetest

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

//go:embed init.sh
var initScript string

const prelude = `
wait_for() {
	wait_until=$(($(date +%s) + 30))
	until "$@" >/dev/null 2>&1; do
		[ "$(date +%s)" -lt "$wait_until" ] || { echo "gave up waiting for: $*"; "$@"; return; }
		sleep 0.05
	done
}
`

const uid = 61234

var unshare = []string{"unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "--cgroup", "--net", "--ipc", "--uts"}

// Run runs script with "sh -e" and returns its stdout and stderr together. The
// test fails if the script does, or if it takes three minutes.
//
// The script runs as an unprivileged user in the empty home /home/tester, with
// a fresh user manager, an empty /tmp and no network. Each of programs is
// copied to /run/bin, which the user owns and which is first on the script's
// PATH, but not on the manager's. The script may call "wait_for COMMAND…",
// which retries a command for 30 seconds.
//
// Without root, systemd or cgroup2 the test is skipped, or under CI on Linux fails.
func Run(t testing.TB, script string, programs ...string) string {
	t.Helper()
	cgroup, err := newCgroup()
	if err != nil {
		if runtime.GOOS == "linux" && os.Getenv("CI") != "" {
			t.Fatalf("cannot run systemd: %v", err)
		}
		t.Skipf("cannot run systemd: %v", err)
	}
	defer func() {
		if err := removeCgroup(cgroup); err != nil {
			t.Error(err)
		}
	}()
	args := slices.Concat(
		[]string{"-ec", `echo $$ >"$0/cgroup.procs"; exec "$@"`, cgroup},
		unshare,
		[]string{"sh", "-ec", initScript, "init", strconv.Itoa(uid), prelude, script},
		programs)
	out, err := exec.CommandContext(t.Context(), "sh", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("script under systemd: %v\n%s", err, out)
	}
	return string(out)
}

// newCgroup checks that a manager can run here, and makes a cgroup for it.
func newCgroup() (string, error) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return "", errors.New("it needs root on Linux")
	}
	for _, program := range []string{"/lib/systemd/systemd", "systemctl", "setpriv", "unshare", "findmnt"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", err
		}
	}
	if out, err := exec.Command(unshare[0], slices.Concat(unshare[1:], []string{"true"})...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("no namespaces: %w: %s", err, out)
	}
	mount, err := exec.Command("findmnt", "--first-only", "-nt", "cgroup2", "-o", "TARGET").Output()
	if err != nil {
		return "", fmt.Errorf("no cgroup2 mount: %w", err)
	}
	return os.MkdirTemp(strings.TrimSpace(string(mount)), "xfer-servicetest-")
}

// removeCgroup removes a cgroup tree from the leaves up. It retries, because the kernel reports a cgroup as busy
// for a moment after its last process has exited.
func removeCgroup(root string) error {
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	deadline := time.Now().Add(expect.Patience)
	for _, dir := range slices.Backward(dirs) {
		for err := os.Remove(dir); err != nil; err = os.Remove(dir) {
			if time.Now().After(deadline) {
				return err
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
	return err
}
