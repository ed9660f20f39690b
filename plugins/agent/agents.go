package agent

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/plugins/internal/launch"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// maxForgetful is how many idle processes are kept if the agent cannot load a saved session. Stopping
// such a process loses its thread's conversation.
const maxForgetful = 8

// agents manages a handler's agent processes. Each process serves one thread. Starting a new process
// stops an idle one, so there are no more processes than the most tasks that have run at once. The
// exception is an agent that cannot load sessions; see maxForgetful.
type agents struct {
	idleTime time.Duration

	closed  context.Context
	close   context.CancelFunc
	running sync.WaitGroup
	// starting is a lock that can be waited for with a context. Agents start one at a
	// time, because some set up their files when they first run.
	starting chan struct{}

	mu   sync.Mutex
	idle []*process // the longest idle first
}

// reuse returns the idle process that has a thread's session, or nil.
func (s *agents) reuse(t *thread, dir string) *process {
	folder, _ := os.Stat(dir) // A checkout may have been made again at the same path.
	return s.take(func(p *process) bool {
		return p.thread == t.path && p.session == t.Session && os.SameFile(p.folder, folder) && p.ended.Err() == nil && p.idleTimer.Stop()
	})
}

// take removes the first idle process that matches, and returns it or nil.
func (s *agents) take(matches func(*process) bool) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.idle, matches)
	if i < 0 {
		return nil
	}
	p := s.idle[i]
	s.idle = slices.Delete(s.idle, i, i+1)
	return p
}

// start starts and initializes a new agent process for the thread t. It first stops an idle process, if
// there is one to replace.
func (s *agents) start(ctx context.Context, program launch.Program, h sdk.Handoff, t *thread) (*process, error) {
	select {
	case s.starting <- struct{}{}:
		defer func() { <-s.starting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// Prefer to stop an idle agent that could interfere. One in the same checkout may still have
	// commands running, and one for the same thread may still be saving the session.
	last := s.take(func(p *process) bool { return p.thread == t.path || p.dir == h.Dir })
	if last == nil {
		last = s.take(func(p *process) bool { return p.canLoad || len(s.idle) >= maxForgetful })
	}
	if last != nil {
		last.end(errStopped)
		<-last.gone
	}
	p, err := start(s.closed, program, h)
	if err != nil {
		return nil, err
	}
	p.thread = t.path
	p.folder, _ = os.Stat(p.dir)
	s.running.Go(func() {
		p.watch()
		s.take(func(other *process) bool { return other == p })
	})
	return p, p.initialize(ctx)
}

// release adds p to the idle list after a turn. If the turn was cancelled, it stops p instead, because
// that is the only way to stop every command that the turn started.
func (s *agents) release(turn context.Context, p *process) {
	if turn.Err() != nil || p.ended.Err() != nil {
		p.end(errStopped)
		<-p.gone // The daemon saves the agent's work next, so the agent must have stopped writing.
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.idleTimer = time.AfterFunc(s.idleTime, func() { p.end(errStopped) })
	s.idle = append(s.idle, p)
}

// stop stops every process, and waits until all have exited.
func (s *agents) stop() {
	s.close()
	s.starting <- struct{}{}
	defer func() { <-s.starting }()
	s.running.Wait()
}
