package identity

import (
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// A proc is a live process as the kernel describes it.
type proc struct {
	pid, parent int
	start       int64 // comparable only within one boot
	command     string
}

// A lineage is a process and its ancestors, nearest first.
type lineage []proc

// lineageOf is [readLineage] without the error, for use in commands. On a shortage it returns an empty lineage.
func lineageOf(pid int) lineage {
	l, _ := readLineage(pid)
	return l
}

func readLineage(pid int) (l lineage, shortage error) {
	for pid > 0 && !l.has(pid) {
		p, err := readProc(pid)
		if retry.Shortage(err) != nil {
			return nil, err
		}
		// A parent that started after its child is an unrelated process that has reused the pid.
		if err != nil || len(l) > 0 && p.start > l[len(l)-1].start {
			break
		}
		l, pid = append(l, p), p.parent
	}
	return l, nil
}

func (l lineage) index(pid int) int {
	return slices.IndexFunc(l, func(p proc) bool { return p.pid == pid })
}

func (l lineage) has(pid int) bool { return l.index(pid) >= 0 }

// below returns the processes that come before pid in l, which are its descendants, and whether pid is in l.
func (l lineage) below(pid int) (lineage, bool) {
	i := l.index(pid)
	return l[:max(i, 0)], i >= 0
}
