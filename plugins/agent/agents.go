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

// maxForgetful is how many idle processes are kept of an agent that cannot load a session.
// Ending one of those loses its thread's conversation.
const maxForgetful = 8

// agents are a handler's agent processes. Each serves one thread. A new one takes the place of
// an idle one, so there are no more of them than the tasks that have run at once.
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

// start runs and greets a new agent for a thread.
func (s *agents) start(ctx context.Context, program launch.Program, h sdk.Handoff, t *thread) (*process, error) {
	select {
	case s.starting <- struct{}{}:
		defer func() { <-s.starting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// An agent in the same checkout may still have commands running, and one of the same
	// thread may still be saving the session.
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

// release makes p idle after a turn. If that turn was cancelled, it ends p instead, since
// nothing else ends every command that the turn began.
func (s *agents) release(turn context.Context, p *process) {
	if turn.Err() != nil || p.ended.Err() != nil {
		p.end(errStopped)
		<-p.gone // Its work is saved next, so it must have stopped writing.
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.idleTimer = time.AfterFunc(s.idleTime, func() { p.end(errStopped) })
	s.idle = append(s.idle, p)
}

// stop ends every process, and waits until all have gone.
func (s *agents) stop() {
	s.close()
	s.starting <- struct{}{}
	defer func() { <-s.starting }()
	s.running.Wait()
}
