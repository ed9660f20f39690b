package mesh

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/envoy"
)

const (
	joinTimeout = 5 * time.Second
	// stepTimeout bounds each exchange with the engine on the way to joining.
	stepTimeout = 30 * time.Second
	minBackoff  = 100 * time.Millisecond
	maxBackoff  = 5 * time.Second
	// Close waits drainTimeout for requests, then leaveTimeout for each later step.
	drainTimeout = 4 * time.Second
	leaveTimeout = 2 * time.Second
)

// After either of these errors, a Node does not try to reconnect.
var (
	errDestroyed = errors.New("this Node was taken off the Mesh by `mesh down`; restart the daemon to join again")
	errEvicted   = errors.New("the name is already in use by a process with a copy of this Node's state; stop it, then restart the daemon")
)

// NodeOptions configures [Client.Join]. Its functions are called concurrently.
type NodeOptions struct {
	Name string
	// StateDir is an existing directory that only this Node uses. A Node that was killed gets its name back
	// at once if it restarts with the same StateDir.
	StateDir string
	// MaxBody is the size in bytes of the largest encoded Handoff, all fields together.
	MaxBody int
	// Receive stores a Handoff and returns its label, or nil for a duplicate. The Message's To is Name, or
	// empty if the sender left it out. The sender gets an ack if there is no error. The reason of a
	// [*handoff.Refusal] goes to the sender, and the text of any other error is only logged.
	Receive func(Message) (*handoff.Label, error)
	// Anyone on the Mesh can call Description and SetDescription.
	Description    func() string
	SetDescription func(string) error
	Logger         hclog.Logger
}

// State says whether a Node is on the Mesh, and if not, why.
type State struct {
	Connected bool   `json:"connected"`
	Error     string `json:"error,omitempty"`
}

// A Node holds a name on the Mesh, and reconnects when it loses the engine.
type Node struct {
	client    *Client
	opts      NodeOptions
	responder *responder
	cancel    context.CancelFunc
	done      chan struct{}
	// first passes the result of the first attempt to Join. waited is closed once Join has stopped waiting
	// for it.
	first  chan error
	waited chan struct{}

	// Only the run goroutine uses these.
	memory  memory
	joined  bool // this process has hosted memory.Actor
	backoff retry.Backoff

	mu    sync.Mutex
	state State
}

// Join starts a Node and waits a few seconds for its first attempt to connect. A failed attempt makes Join
// fail only if retrying cannot fix the error. Otherwise the Node keeps trying in the background until it is
// closed. ctx limits only this call, not the life of the Node.
func (c *Client) Join(ctx context.Context, opts NodeOptions) (*Node, error) {
	n, err := c.newNode(opts)
	if err != nil {
		return nil, err
	}
	if _, err := c.open(ctx); err != nil { // not under joinTimeout, since the token's command may be slow
		return nil, err
	}
	n.start(ctx)
	if err := n.waitFirst(ctx); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// JoinSoon is like [Client.Join], but returns at once. Any error is reported by [Node.State] instead.
func (c *Client) JoinSoon(ctx context.Context, opts NodeOptions) *Node {
	n, err := c.newNode(opts)
	if err != nil {
		n = &Node{cancel: func() {}, done: make(chan struct{}), state: State{Error: err.Error()}}
		close(n.done)
		return n
	}
	close(n.waited)
	n.start(ctx)
	return n
}

func (c *Client) newNode(opts NodeOptions) (n *Node, err error) {
	if err := checkName(opts.Name); err != nil {
		return nil, err
	}
	n = &Node{
		client: c, opts: opts, responder: newResponder(opts),
		done: make(chan struct{}), first: make(chan error), waited: make(chan struct{}),
		backoff: retry.Backoff{First: minBackoff, Last: maxBackoff},
		state:   State{Error: "still joining"},
	}
	if n.memory, err = loadMemory(n.memoryPath()); err != nil {
		return nil, fmt.Errorf("keep the Node's state: %w", err)
	}
	return n, nil
}

func (n *Node) start(ctx context.Context) {
	ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go n.run(ctx)
}

func (n *Node) waitFirst(ctx context.Context) error {
	defer close(n.waited)
	select {
	case err := <-n.first:
		if isLasting(err) {
			return err
		}
	case <-time.After(joinTimeout):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// State returns the Node's present state.
func (n *Node) State() State {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.state
}

// Close lets requests in flight finish and leaves the Mesh, within about fifteen seconds. The actor is put to
// sleep, not destroyed, so that the name's next holder can adopt it.
func (n *Node) Close() {
	n.cancel()
	<-n.done
}

func (n *Node) memoryPath() string {
	return filepath.Join(n.opts.StateDir, "runner.json")
}

// setState stores state, and reports whether it differs from the previous state.
func (n *Node) setState(state State) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	changed := state != n.state
	n.state = state
	return changed
}

// report records that the Node is connected, if err is nil, or why it is not.
func (n *Node) report(err error) {
	state := State{Connected: err == nil}
	if err != nil {
		state.Error = err.Error()
	}
	changed := n.setState(state)
	select {
	case n.first <- err:
		if isLasting(err) {
			return // for Join's caller to report
		}
	case <-n.waited:
	}
	switch {
	case !changed:
	case err == nil:
		n.opts.Logger.Info("on the Mesh", "name", n.opts.Name, "engine", n.client.endpoint.String())
	default:
		n.opts.Logger.Warn("off the Mesh", "error", err)
	}
}

func (n *Node) run(ctx context.Context) {
	defer close(n.done)
	defer n.client.http.CloseIdleConnections()
	defer n.responder.wait()
	for {
		s, err := n.client.open(ctx) // the token may have changed
		if err == nil {
			err = n.attend(ctx, s)
		}
		if ctx.Err() != nil {
			break
		}
		n.report(err)
		if errors.Is(err, errDestroyed) || errors.Is(err, errEvicted) {
			return
		}
		if !n.pause(ctx) {
			break
		}
	}
	n.setState(State{Error: "closed"})
}

// pause sleeps for the next backoff interval, with jitter. It returns false if ctx ends first.
func (n *Node) pause(ctx context.Context) bool {
	half := n.backoff.Next() / 2
	return retry.Sleep(ctx, half+rand.N(half))
}

// attend connects once, and holds the name until that connection or ctx ends.
func (n *Node) attend(ctx context.Context, s *session) error {
	conn, e, err := n.connect(ctx, s)
	if err != nil {
		return err
	}
	defer n.leave(e, conn)
	// Cancel every wait below when the socket closes.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(conn.ctx, cancel)()

	for {
		err = n.settle(ctx, e, conn)
		if ctx.Err() != nil {
			return context.Cause(conn.ctx)
		}
		n.report(err)
		if err == nil {
			n.backoff.Reset()
			select {
			case <-conn.stopped: // wake the actor again, or it could be adopted or destroyed unnoticed
			case <-ctx.Done():
			}
		}
		if !n.pause(ctx) {
			return context.Cause(conn.ctx)
		}
		step, cancel := context.WithTimeout(ctx, stepTimeout)
		pool, err := n.choosePool(step, e)
		cancel()
		switch {
		case ctx.Err() != nil:
			return context.Cause(conn.ctx)
		case err != nil:
			return err
		case pool != conn.pool:
			return fmt.Errorf("moving to pool %q", pool)
		}
	}
}

func (n *Node) connect(ctx context.Context, s *session) (*connection, engine, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	e, err := s.engine(ctx)
	if err != nil {
		return nil, e, err
	}
	pool, err := n.choosePool(ctx, e)
	if err != nil {
		return nil, e, err
	}
	if err := e.ensurePool(ctx, pool); err != nil {
		return nil, e, fmt.Errorf("create pool %q: %w", pool, err)
	}
	key := n.memory.key(n.opts.Name, pool)
	if err := n.checkRoom(ctx, e, pool, key); err != nil {
		return nil, e, err
	}
	conn, err := dial(ctx, s, n.responder, pool, key)
	return conn, e, err
}

// settle gets the actor running in this process, and confirms that with a call through the gateway.
func (n *Node) settle(ctx context.Context, e engine, conn *connection) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	a, err := e.ensureActor(ctx, n.opts.Name, conn.pool)
	if err != nil {
		return err
	}
	n.responder.expect(a.ID)
	if e.status(a) == idle {
		// The engine is backing off from placing the actor, which can take minutes. A sleep command ends the
		// backoff.
		if err := e.command(ctx, a.ID, "sleep"); err != nil {
			return err
		}
	}
	_, runner, err := e.describe(ctx, n.opts.Name)
	if err != nil && errorName(err) != errorGroup+"."+codeMisplaced {
		return err
	}
	if runner != conn.key && isOurs(runner) {
		return inUse(n.opts.Name, a.pool()) // Another Node joined at the same moment.
	}
	// Remember the actor even if it woke on another runner of a shared pool. Otherwise the next attempt would
	// mistake it for the actor of a live holder.
	if n.memory.Actor != a.ID {
		n.memory.Actor = a.ID
		if err := n.memory.save(n.memoryPath()); err != nil {
			return err
		}
	}
	if runner != conn.key {
		return n.dislodge(ctx, e, a)
	}
	n.joined = true
	// Senders check the engine's listings, which lag a little on engine 3. Wait until those show this Node.
	for {
		if _, err := e.preflight(ctx, n.opts.Name); err == nil || !retry.Sleep(ctx, pollInterval) {
			return err
		}
	}
}

// dislodge asks the engine to place the actor again, after it woke on another runner of a shared pool. It
// always returns an error, so that the caller runs settle again.
func (n *Node) dislodge(ctx context.Context, e engine, a actor) error {
	if err := e.command(ctx, a.ID, "reschedule"); err != nil {
		return err
	}
	n.backoff.Reset()
	return &problem{
		what: fmt.Sprintf("the engine placed %q on another Node of pool %q", n.opts.Name, a.pool()),
		fix:  "give each Node a pool of its own, or configure none",
	}
}

// leave closes a connection cleanly, so that the name's next holder need not wait. It puts the actor to
// sleep, and waits briefly for the runner to disappear from the engine's listing.
func (n *Node) leave(e engine, conn *connection) {
	defer conn.close()
	if cause := context.Cause(conn.ctx); cause != nil && !errors.Is(cause, errDestroyed) {
		return // the socket is dead
	}
	conn.drain()
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	until := func(done func() bool) {
		for !done() && retry.Sleep(ctx, pollInterval) {
			continue
		}
	}
	select {
	case <-conn.stopped: // discard the signal from an earlier stop
	default:
	}
	if id := n.responder.hosted(); id != "" && e.command(ctx, id, "sleep") == nil {
		select {
		case <-conn.stopped:
		case <-ctx.Done():
		}
	}
	conn.send(envoy.Stopping())
	if e.v3 { // Engine 3 may lose a stop if the socket closes before it has confirmed that.
		until(func() bool { return conn.unrecorded.Load() == nil })
	}
	conn.close()
	until(func() bool {
		runners, _ := e.runners(ctx, conn.pool)
		return !slices.Contains(runners, conn.key)
	})
}
