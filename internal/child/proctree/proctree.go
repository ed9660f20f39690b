// Package proctree stops a process together with its descendants. A [Tree] also tracks descendants that
// have left the process group, as the commands run by most coding agents do. [StopOnCancel] is the
// simpler form, for an exec.Cmd.
package proctree

import (
	"errors"
	"sync"
	"syscall"
)

// A process is one row of the system's process table. A pid can be reused, but pid and start together
// are unique.
type process struct {
	pid, parent, group int
	start              int64
	zombie             bool
}

// A Tree is a process, its descendants, and the members of any process group that one of them leads. It
// misses a process that has lost both its parent and its group leader in the Tree before [Tree.Update]
// sees it. A Tree is safe for concurrent use.
type Tree struct {
	root   int
	within int // if not 0, only processes in this process group are added

	mu      sync.Mutex
	members map[int]int64 // each member's start time, by pid
}

// New returns the Tree whose root is pid, which the caller must have started
// and not yet waited for.
func New(pid int) (*Tree, error) {
	root, ok := lookUp(pid)
	if !ok {
		return nil, errors.New("the system's table of processes cannot be read")
	}
	return &Tree{root: pid, members: map[int]int64{pid: root.start}}, nil
}

// Update records the current members, so that Kill finds them even if their parents exit first.
func (t *Tree) Update() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.update()
}

// update refreshes t.members from the process table, and returns the pids that it added.
func (t *Tree) update() (added []int) {
	table := list()
	members := map[int]int64{}
	for _, p := range table {
		if start, ok := t.members[p.pid]; ok && start == p.start {
			members[p.pid] = start
		}
	}
	has := func(pid int) bool { _, ok := members[pid]; return ok }
	for grew := true; grew; {
		grew = false
		for _, p := range table {
			if !has(p.pid) && (has(p.parent) || has(p.group)) && (t.within == 0 || p.group == t.within) {
				members[p.pid], grew = p.start, true
				added = append(added, p.pid)
			}
		}
	}
	t.members = members
	return added
}

// Kill sends SIGKILL to every member. It first suspends the members with SIGSTOP, so that none can start
// a child that Kill would miss.
func (t *Tree) Kill() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.update()
	const rounds = 10 // Bounded, because a member that belongs to another user cannot be suspended.
	for range rounds {
		t.signal(syscall.SIGSTOP)
		if len(t.update()) == 0 {
			break
		}
	}
	t.signal(syscall.SIGKILL)
}

func (t *Tree) signal(signal syscall.Signal) {
	for pid := range t.members {
		_ = syscall.Kill(pid, signal)
	}
}
