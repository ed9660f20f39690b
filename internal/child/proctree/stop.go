package proctree

import (
	"cmp"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// cleanUpTime is how long a cancelled command has between SIGTERM and SIGKILL.
const cleanUpTime = time.Second

// StopOnCancel arranges for cmd to be stopped when its context ends, along with any descendants that are
// still in its process group. They get SIGTERM, so that they can clean up, and SIGKILL up to a second
// later. cmd.Wait then returns an error, whatever cmd's exit status.
func StopOnCancel(cmd *exec.Cmd) {
	cmd.Cancel = func() error {
		root, ok := lookUp(cmd.Process.Pid)
		if !ok || root.parent != os.Getpid() { // cmd has just exited and been reaped
			return cmd.Process.Kill()
		}
		t := &Tree{root: root.pid, within: root.group, members: map[int]int64{root.pid: root.start}}
		t.terminate(append(t.update(), root.pid), cleanUpTime)
		t.Kill()
		return nil
	}
}

// Terminate sends SIGTERM to every member but the root, and waits up to limit for
// them to end.
func (t *Tree) Terminate(limit time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.update()
	var pids []int
	for pid := range t.members {
		if pid != t.root {
			pids = append(pids, pid)
		}
	}
	t.terminate(pids, limit)
}

func (t *Tree) terminate(pids []int, limit time.Duration) {
	// Signal the oldest process first. If a script's child were killed before the script, the script
	// would go on to its next line.
	slices.SortFunc(pids, func(a, b int) int { return cmp.Or(cmp.Compare(t.members[a], t.members[b]), cmp.Compare(a, b)) })
	for _, pid := range pids {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
	for range retry.For(limit, 10*time.Millisecond) {
		if pids = slices.DeleteFunc(pids, t.ended); len(pids) == 0 {
			return
		}
	}
}

func (t *Tree) ended(pid int) bool {
	p, ok := lookUp(pid)
	return !ok || p.zombie || p.start != t.members[pid]
}
