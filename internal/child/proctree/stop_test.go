package proctree

import (
	"context"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestStopOnCancelSparesAnotherProcessGroup(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// With set -m, each job gets a group of its own.
	cmd := exec.CommandContext(ctx, "bash", "-c", `sleep 300 & echo $! >child; set -m; sleep 300 & echo $! >detached; wait`)
	cmd.Dir = t.TempDir()
	StopOnCancel(cmd)
	expect.OK(t, cmd.Start())
	child, detached := expect.ReadPID(t, filepath.Join(cmd.Dir, "child")), expect.ReadPID(t, filepath.Join(cmd.Dir, "detached"))
	t.Cleanup(func() { _ = syscall.Kill(detached, syscall.SIGKILL) })

	cancel()
	expect.Error(t, cmd.Wait(), "terminated")
	expect.WaitGone(t, child)
	if p, ok := lookUp(detached); !ok || p.zombie {
		t.Error("the process that left the group has ended")
	}
}
