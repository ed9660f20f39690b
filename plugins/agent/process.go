package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/child/capture"
	"github.com/xferadapterd/xfer-adapterd/internal/child/childout"
	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/child/proctree"
	"github.com/xferadapterd/xfer-adapterd/plugins/internal/launch"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// exitTime is how long an agent has to exit once its stdin is closed, and how long its
// processes then have between SIGTERM and SIGKILL.
const exitTime = 500 * time.Millisecond

var (
	errHungUp  = errors.New("it hung up")
	errStopped = errors.New("it was stopped")
)

// A process is one run of the agent. It has one session, and one turn at a time.
type process struct {
	name, dir string
	// thread is the path of the thread that the process was started for, and folder identifies its
	// working directory at that time.
	thread              string
	folder              fs.FileInfo
	cmd                 *exec.Cmd
	group               *procgroup.Group
	tree                *proctree.Tree
	stdin               io.WriteCloser
	drain               func() // waits for the last of its output
	conn                *acp.Connection
	toConn              *io.PipeWriter
	agent               string // the name that the agent reports for itself
	canLoad, seesImages bool
	session             acp.SessionId
	idleTimer           *time.Timer

	// ended is done once the agent has died or should be killed. Its cause is the reason.
	ended context.Context
	end   context.CancelCauseFunc
	// closing is closed when the plugin stops.
	closing <-chan struct{}
	// gone is closed once the agent and its descendants are dead, and its output has been read.
	gone chan struct{}

	// commands is the agent's latest list of its commands. listed is closed when the first list arrives.
	commands atomic.Pointer[[]acp.AvailableCommand]
	listed   chan struct{}

	// turn is nil unless a prompt is being answered.
	turn atomic.Pointer[turn]
	// heardAt is when the agent last sent an update, in Unix nanoseconds.
	heardAt atomic.Int64
	// counted is the previous total from an agent that reports its usage as running totals.
	counted sdk.Usage

	mu     sync.Mutex
	output childout.Tail // stderr, and lines of stdout that are not the protocol
}

// start starts the agent, which is stopped when ctx ends if not before. The caller must call watch.
func start(ctx context.Context, program launch.Program, h sdk.Handoff) (_ *process, err error) {
	p := &process{name: program.Name(), dir: program.Dir, closing: ctx.Done(), gone: make(chan struct{}), listed: make(chan struct{})}
	p.cmd = program.Command(context.WithoutCancel(ctx), h) // watch stops it, more gracefully than exec would
	if p.group, err = procgroup.New(); err != nil {
		return nil, err
	}
	p.ended, p.end = context.WithCancelCause(ctx)
	p.connect()
	if err := p.spawn(); err != nil {
		p.group.Kill()
		p.toConn.Close()
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	return p, nil
}

func (p *process) spawn() (err error) {
	if p.tree, err = proctree.New(p.group.ID()); err != nil {
		return err
	}
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return err
	}
	p.drain, err = capture.Start(p.group, p.cmd, p.read, capture.Lines(p.addOutput))
	return err
}

// watch blocks until the agent exits or is told to end. It then stops the agent and its descendants, and
// closes p.gone.
func (p *process) watch() {
	exited := make(chan struct{})
	go func() {
		_ = p.cmd.Wait()
		p.end(errHungUp)
		close(exited)
	}()

	<-p.ended.Done()
	p.tree.Update()
	p.stdin.Close()
	select {
	case <-exited:
	case <-p.closing: // The plugin itself has only a second left.
	case <-time.After(exitTime):
	}
	p.tree.Terminate(exitTime)
	p.tree.Kill()
	p.group.Kill()
	p.drain()
	<-exited
	close(p.gone)
}

func (p *process) addOutput(line []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output.Add(line)
}

// failure stops the agent if it is still running, and waits for it to exit. It returns the first reason
// recorded for ending the agent, followed by the agent's last output.
func (p *process) failure(reason error) error {
	p.end(reason)
	<-p.gone
	if reason = context.Cause(p.ended); errors.Is(reason, errHungUp) {
		reason = fmt.Errorf("it ended (%v)", p.cmd.ProcessState)
	}
	return fmt.Errorf("%s: %w%s", p.name, reason, p.output.SuffixAs("its output"))
}

// noteCommands remembers the agent's commands. Only read calls it.
func (p *process) noteCommands(commands []acp.AvailableCommand) {
	if p.commands.Swap(&commands) == nil {
		close(p.listed)
	}
}

// mayHaveCommand reports whether text may begin with one of the agent's commands. The agent lists its
// commands soon after it opens a session, and mayHaveCommand waits for that list until patience is
// closed. If no list has arrived, it returns true.
func (p *process) mayHaveCommand(text string, patience <-chan struct{}) bool {
	select {
	case <-p.listed:
	case <-patience:
	}
	commands := p.commands.Load()
	return commands == nil || slices.ContainsFunc(*commands, func(c acp.AvailableCommand) bool { return strings.HasPrefix(text, c.Name) })
}
