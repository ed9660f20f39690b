package identity

import (
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// A Process identifies one run of a program. Unlike a pid it is never reused, so it is safe to store. The zero
// Process is not alive.
type Process struct {
	PID   int    `json:"pid"`
	Start int64  `json:"start"`
	Boot  string `json:"boot"`
}

// thisBoot returns the boot id, or "" if it cannot be read. In that case only start times tell processes apart.
var thisBoot = sync.OnceValue(func() string {
	id, _ := bootID()
	return id
})

func (p proc) process() Process { return Process{p.pid, p.start, thisBoot()} }

func processOf(pid int) Process {
	p, err := readProc(pid)
	if err != nil {
		return Process{}
	}
	return p.process()
}

// ThisProcess returns the calling process.
func ThisProcess() Process { return processOf(os.Getpid()) }

// Alive reports whether p is still running. It returns true if we lack the descriptors or memory to find out.
func (p Process) Alive() bool {
	if p.PID == 0 {
		return false
	}
	now, err := readProc(p.PID)
	return retry.Shortage(err) != nil || err == nil && now.process() == p
}

// Is reports whether the peer is process.
func (p *Peer) Is(process Process) bool { return p != nil && p.pid == process.PID }

// Ancestors returns the ancestors of this process, nearest first.
func Ancestors() (ancestors []Process) {
	for _, p := range lineageOf(os.Getppid()) {
		ancestors = append(ancestors, p.process())
	}
	return ancestors
}

// Launcher returns the program that started this process, looking past the
// shells and wrappers that only ran its command line.
func Launcher() Process { return launcherFrom(os.Getppid()) }

// Launcher returns the program that started p, skipping shells and wrappers as the function [Launcher] does.
func (p Process) Launcher() Process {
	now, _ := readProc(p.PID) // A process that has exited has no launcher.
	return launcherFrom(now.parent)
}

func launcherFrom(parent int) Process {
	wrappers := []string{"sh", "bash", "dash", "zsh", "fish", "ash", "ksh", "env", "timeout", "nice", "nohup"}
	for p, err := readProc(parent); err == nil; p, err = readProc(p.parent) {
		if !slices.Contains(wrappers, p.command) {
			return p.process()
		}
	}
	return processOf(parent)
}

// PassesOn reports whether p seems to be only a wrapper, such as npx, that runs this process for another program.
// The signs are that p's arguments end with ours, or that p shares our stdin.
func (p Process) PassesOn() bool {
	args, _ := p.Invocation()
	if at := len(args) - len(os.Args[1:]); at > 0 && slices.Equal(args[at:], os.Args[1:]) {
		return true
	}
	theirs, theirErr := os.Stat("/proc/" + strconv.Itoa(p.PID) + "/fd/0") // only Linux has it
	ours, ourErr := os.Stdin.Stat()
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours) && ours.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}
