// Package procgroup makes process groups that cannot outlive this process,
// even if it is killed with SIGKILL.
//
// Each [Group] runs two small shells, the leader and the watcher. Both block reading a pipe that only
// this process can write to, so the pipe closes when this process dies. The leader exists to give the
// group an id before it has any other member. The watcher kills the group when the pipe closes. It runs
// outside the group, so stopping or signalling the group does not affect it.
//
// A process that leaves the group, with setsid or setpgid, is not killed.
package procgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

const (
	leaderScript  = `trap '' HUP INT TERM; read -r _`
	watcherScript = `trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$1"; shift; rm -rf -- "$@"`
)

// A Group is a process group. Call [Group.Kill] when done with it.
type Group struct {
	leader, watcher *exec.Cmd
	lifeline        *os.File
	paths           []string
	once            sync.Once
}

// New starts an empty group. The files or directories in removeOnExit are removed when the group ends,
// whether Kill ends it or this process dies.
func New(removeOnExit ...string) (*Group, error) {
	g := new(Group)
	if err := g.start(removeOnExit); err != nil {
		g.Kill()
		return nil, fmt.Errorf("start a process group: %w", err)
	}
	return g, nil
}

func (g *Group) start(paths []string) error {
	for _, path := range paths {
		if path == "" { // Abs would make it the working directory.
			continue
		}
		abs, err := filepath.Abs(path)
		if err != nil {
			return err
		}
		g.paths = append(g.paths, abs)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	g.lifeline = w
	if g.leader, err = startShell(r, leaderScript, "xfer-group"); err != nil {
		return err
	}
	args := append([]string{"xfer-watcher", strconv.Itoa(g.leader.Process.Pid)}, g.paths...)
	g.watcher, err = startShell(r, watcherScript, args...)
	return err
}

func startShell(stdin *os.File, script string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command("/bin/sh", append([]string{"-c", script}, args...)...)
	cmd.Stdin = stdin
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return cmd, nil
}

// ID returns the group's id, which is the pid of its leader.
func (g *Group) ID() int { return g.leader.Process.Pid }

// Start starts cmd in the group. The caller must still call cmd.Wait.
func (g *Group) Start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
	cmd.SysProcAttr.Pgid = g.leader.Process.Pid
	if cmd.Path == runningProgram {
		cmd.Args[0] = os.Args[0] // for ps to show
	}
	err := cmd.Start()
	// The OS also reports "no such file" for a script whose interpreter is missing.
	if errors.Is(err, syscall.ENOEXEC) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; check that it is built for this machine, or that its #! line is right, with no BOM or CRLF", err)
	}
	return err
}

// Kill sends SIGKILL to every member and removes the paths given to [New]. It
// may be called more than once, and from several goroutines.
func (g *Group) Kill() {
	g.once.Do(func() {
		if g.leader != nil {
			// The leader is not reaped yet, so the id cannot have been reused.
			_ = syscall.Kill(-g.leader.Process.Pid, syscall.SIGKILL)
		}
		for _, path := range g.paths {
			os.RemoveAll(path)
		}
		for _, shell := range []*exec.Cmd{g.watcher, g.leader} {
			if shell != nil {
				_ = shell.Process.Kill()
				_ = shell.Wait()
			}
		}
		g.lifeline.Close()
	})
}
