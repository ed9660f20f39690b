package seat

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// A Daemon serves name until ctx ends. It calls ready once it has started serving.
type Daemon func(ctx context.Context, name string, ready func()) error

// A Keeper runs a Daemon for each agent that an MCP server serves. A server usually serves one agent, whose name
// can change when a session is resumed.
type Keeper struct {
	request Request
	life    context.Context
	run     Daemon
	running sync.WaitGroup

	mu      sync.Mutex
	held    map[string]*holding
	unsaved map[string]*Seat // by session
}

// A holding is one run of a Daemon.
type holding struct {
	stop  context.CancelFunc
	ready chan struct{}
	err   error // guarded by the Keeper's mu
}

// Keep gives r's agent a seat and starts its Daemon, and returns once the Daemon is ready or has failed. Until ctx
// ends, the Keeper then starts and stops Daemons as the seats of this MCP server change.
func Keep(ctx context.Context, r Request, run Daemon) *Keeper {
	k := &Keeper{request: r, life: ctx, run: run, held: map[string]*holding{}, unsaved: map[string]*Seat{}}
	_, _ = k.Name("") // Later calls to Name report any error.
	k.running.Go(k.follow)
	return k
}

// Name returns the name of the agent that is making a tool call. session is the session id that came with the
// call, or "". Name gives the agent a seat if it has none, and blocks until the name's Daemon is ready or has
// failed. The name can differ from call to call.
func (k *Keeper) Name(session string) (string, error) {
	r := k.request
	if session != "" {
		r.Session = session
	}
	k.mu.Lock()
	s, err := k.sit(r)
	if err != nil {
		k.mu.Unlock()
		return "", err
	}
	h := k.hold(s.Name)
	k.mu.Unlock()
	<-h.ready
	k.mu.Lock()
	defer k.mu.Unlock()
	return s.Name, h.err
}

func (k *Keeper) sit(r Request) (*Seat, error) {
	if s := k.unsaved[r.Session]; s != nil {
		return s, nil
	}
	s, err := r.Sit()
	if err == nil && s.unsaved {
		k.unsaved[r.Session] = s
	}
	return s, err
}

// Wait blocks until every Daemon has stopped, which happens after the context given to [Keep] ends.
func (k *Keeper) Wait() { k.running.Wait() }

// follow polls for changes that hooks and other servers make to the seats, and starts or stops Daemons to match.
func (k *Keeper) follow() {
	var seen time.Time
	for k.life.Err() == nil {
		if info, err := os.Stat(lockPath(k.request.Dir)); err == nil && !info.ModTime().Equal(seen) {
			seen = info.ModTime()
			k.reconcile()
		}
		retry.Sleep(k.life, pollEvery)
	}
}

func (k *Keeper) reconcile() {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := k.request
	wanted := map[string]bool{}
	for _, s := range k.unsaved {
		wanted[s.Name] = true
	}
	for _, s := range All(r.Dir) {
		if r.Host.Scope == hosts.PerSession && s.Server.PID == 0 && r.sameHost(s) && r.inProject(s) {
			unserved := r // A hook created this seat, and no server has claimed it yet.
			unserved.Session = s.Session
			if served, err := unserved.Sit(); err == nil {
				s = served
			}
		}
		if s.Server == r.server && s.Occupied() || r.Host.Scope != hosts.PerSession && r.owns(s) {
			wanted[s.Name] = true
			k.hold(s.Name)
		}
	}
	for name, h := range k.held {
		// Keep serving a name whose seat file is gone because someone removed its state folder.
		if !wanted[name] && Of(r.Dir, name) != nil {
			h.stop()
			delete(k.held, name)
		}
	}
}

// hold starts the Daemon of name, unless it has been started.
func (k *Keeper) hold(name string) *holding {
	if h := k.held[name]; h != nil {
		return h
	}
	ctx, stop := context.WithCancel(k.life)
	h := &holding{stop: stop, ready: make(chan struct{})}
	k.held[name] = h
	ready := sync.OnceFunc(func() { close(h.ready) })
	k.running.Go(func() {
		defer ready()
		err := k.serve(ctx, name, ready)
		k.mu.Lock()
		defer k.mu.Unlock()
		h.err = err
	})
	return h
}

// serve waits until no other MCP server holds the server lock of name, and then runs the Daemon.
//
// A server that the host has replaced may keep running for a while. Until it exits, we use its daemon. A server
// that also serves other chats releases the lock as soon as it sees that the seat is ours.
func (k *Keeper) serve(ctx context.Context, name string, ready func()) error {
	r := k.request
	lock, err := durable.TryLock(serverLock(r.Dir, name))
	for errors.Is(err, durable.ErrLocked) {
		if r.Host.Scope != hosts.PerSession && r.Dir.Probe(name) == nil {
			ready()
		}
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return nil
		}
		lock, err = durable.TryLock(serverLock(r.Dir, name))
	}
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return k.run(ctx, name, ready)
}
