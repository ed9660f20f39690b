package procgroup

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// awkward is a name that a shell would misread.
const awkward = "-a b $(c) *"

func TestMain(m *testing.M) {
	if dir := os.Getenv("OWN_A_GROUP_IN"); dir != "" {
		if _, _, err := startGroup(dir); err != nil {
			panic(err)
		}
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

// startGroup starts a member that ignores polite signals, and has a child whose
// pid it writes to dir/pid.
func startGroup(dir string) (*Group, *exec.Cmd, error) {
	doomed := filepath.Join(dir, awkward)
	if err := os.MkdirAll(filepath.Join(doomed, "inner"), 0o700); err != nil {
		return nil, nil, err
	}
	g, err := New(doomed)
	if err != nil {
		return nil, nil, err
	}
	cmd := exec.Command("sh", "-c", `trap '' TERM HUP; sleep 300 & echo $! >pid; wait`)
	cmd.Dir = dir
	return g, cmd, g.Start(cmd)
}

func removed(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, awkward))
	return os.IsNotExist(err)
}

func TestKill(t *testing.T) {
	dir := t.TempDir()
	g, cmd, err := startGroup(dir)
	if err != nil {
		t.Fatal(err)
	}
	grandchild := expect.ReadPID(t, filepath.Join(dir, "pid"))
	g.Kill()
	g.Kill()
	if err := cmd.Wait(); err == nil {
		t.Error("the member was not killed")
	}
	expect.WaitGone(t, grandchild)
	if !removed(dir) || g.watcher.ProcessState == nil || g.leader.ProcessState == nil {
		t.Errorf("removed: %v; watcher: %v; leader: %v", removed(dir), g.watcher.ProcessState, g.leader.ProcessState)
	}
}

func TestGroupDiesWithItsOwner(t *testing.T) {
	for _, first := range []syscall.Signal{0, syscall.SIGSTOP, syscall.SIGTERM} {
		t.Run(fmt.Sprint("after ", first), func(t *testing.T) {
			dir := t.TempDir()
			owner := exec.CommandContext(t.Context(), os.Args[0])
			owner.Env = append(os.Environ(), "OWN_A_GROUP_IN="+dir)
			if _, err := owner.StdinPipe(); err != nil {
				t.Fatal(err)
			}
			if err := owner.Start(); err != nil {
				t.Fatal(err)
			}
			grandchild := expect.ReadPID(t, filepath.Join(dir, "pid"))
			pgid, err := syscall.Getpgid(grandchild)
			if err != nil || pgid == syscall.Getpgrp() {
				t.Fatalf("the member's group is %d (%v); want one of its own", pgid, err)
			}
			if err := syscall.Kill(-pgid, first); err != nil {
				t.Fatal(err)
			}
			_ = owner.Process.Kill()
			_ = owner.Wait()
			expect.WaitGone(t, grandchild)
			expect.WaitGone(t, pgid)
			expect.Eventually(t, "the path to be removed", func() bool { return removed(dir) })
		})
	}
}
