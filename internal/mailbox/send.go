package mailbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A Draft is a Handoff as its sender gives it. Most of its fields are optional.
type Draft struct {
	// ID is usually empty, for a new one.
	ID string
	// To, Kind and ReplyTo are set by the verbs that imply them.
	To       handoff.Address
	Kind     handoff.Kind
	ReplyTo  string
	Summary  string
	Document string

	// Verbatim sends every byte of Document. Otherwise a leading BOM, and the stamps
	// of an earlier send, are dropped.
	Verbatim bool

	// Git is a folder of the checkout whose changes go with it, if any.
	Git string

	// Re is the id of what an ask or a tell follows up.
	Re string
	// Status is the state that a reply gives its task: done, unless set.
	Status task.State
	// Deadline is when a task expires.
	Deadline time.Time
	// Key makes Ask return the task that was already sent there under it.
	Key string
	// AnySender lets a reply close the task though it is not verified.
	AnySender bool
	// Each asks every member of a group, and not just one.
	Each bool
	// Lease is how long that one may be down before the task goes to another.
	Lease time.Duration

	// Keep is how long the sender's daemon is to go on trying, if at all.
	Keep time.Duration
	// IfRunning fails, where the Handoff would be stored for a name that is down.
	IfRunning bool
	// Hops counts the Handoffs that led to this one, if more than the verb knows of.
	Hops int
	// Cwd is where the sender works, if that is not where the name's holder does.
	Cwd string

	terms *handoff.Terms
	// exact keeps a first line that only looks like a stamp.
	exact bool
	// afterwards takes what is to be done only if the send succeeds.
	afterwards *func()
	// patch is the block of a [handoff.Patch], and answers what a reply answers.
	patch   string
	answers *store.Record
}

// Sent is what came of a Draft.
type Sent struct {
	ID string
	To handoff.Address
	transport.Receipt
	// Changes are the files that Draft.Git sent.
	Changes []handoff.Change
	// Each is set, and ID is not, if every member of a group was sent a Handoff.
	Each []Share
}

// A manner is how the verbs differ in sending.
type manner struct {
	// verified fails rather than be unverified, and borrows the name if need be.
	verified bool
	// toDown stores the Handoff for a known name that is down.
	toDown bool
	// request, if set, opens a task in the ledger before it is sent.
	request *task.Request
	// before runs once nothing but the send itself can fail.
	before func(*handoff.Handoff) error
	// await runs after a send that succeeded, while the asker counts as present.
	await func(Sent)
	// observed is for word of what the ledger has seen, whoever did it. It goes into
	// no Inbox, and nobody waits for it to arrive.
	observed bool
	// spoken, which post sets, says that the name need not be proven any longer.
	spoken func()
}

// Send sends d under the claim of m's name, which the receiver may or may not be
// able to verify, as pi-xfer does. For any verb, [transport.OutcomeOf] says what
// an error means.
func (m *Mailbox) Send(ctx context.Context, d Draft) (Sent, error) {
	return m.claim(ctx, d, nil)
}

func (m *Mailbox) claim(ctx context.Context, d Draft, await func(Sent)) (Sent, error) {
	how := manner{await: await}
	if d.ReplyTo != "" {
		if found, _ := m.Find(d.ReplyTo); len(found) > 0 {
			d.Hops = max(d.Hops, found[0].Hops+1)
		}
	}
	request := &task.Request{To: d.To, Manner: task.Unlisted, Parent: d.ReplyTo, AnySender: d.AnySender, Awaited: await != nil}
	if d.Kind == handoff.Task && m.proves() {
		request.Manner = task.Sent
	}
	if request.Manner == task.Sent || request.Awaited {
		how.request = request
	}
	sent, err := m.post(ctx, d, how)
	if err == nil && d.ReplyTo != "" && m.proves() {
		m.noteReply(&sent, task.Key{ID: d.ReplyTo, From: d.To}, 0, d)
	}
	return sent, err
}

// post is the one way out.
func (m *Mailbox) post(ctx context.Context, d Draft, how manner) (sent Sent, err error) {
	sent.To, d.exact = d.To, how.verified
	succeeded := func() {}
	d.afterwards = &succeeded
	h, notes, err := m.compose(d)
	defer func() { sent.Notes = append(sent.Notes, notes...) }()
	if err != nil {
		return sent, err
	}
	sent.ID = h.ID
	t, err := m.route(ctx, &h, d, how)
	if err != nil {
		return sent, err
	}
	if how.spoken = func() {}; how.verified {
		if err := m.checkAnswers(d.To); err != nil {
			return sent, err
		}
		done, err := m.speak()
		if err != nil {
			return sent, err
		}
		how.spoken = sync.OnceFunc(done)
		defer how.spoken()
	}
	if how.before != nil {
		if err := how.before(&h); err != nil {
			return sent, err
		}
	}
	if d.terms != nil && !m.shares(d.To) && d.Document != "" {
		_ = m.ledger.KeepCopy(&h) // only thread would miss it
	}
	if how.request != nil {
		sent, err = m.open(ctx, t, &h, d, how)
	} else {
		sent.Receipt, err = m.carry(ctx, t, &h, d, how)
	}
	if err != nil {
		return sent, err
	}
	succeeded()
	if _, block := handoff.CutPatch(h.ID, h.Document); d.Git != "" {
		if p, err := handoff.ParsePatch(block); err == nil {
			sent.Changes = p.Changes
		}
	}
	if note := m.holdUp(d.To); note != "" {
		sent.Notes = append(sent.Notes, note)
	}
	return sent, nil
}

// checkAnswers finds out, before a name is borrowed, that a daemon is suspended.
// Every other borrower would have to wait while the send ran out of time.
func (m *Mailbox) checkAnswers(to handoff.Address) error {
	if !to.Here() || m.proves() {
		return nil
	}
	if _, err := control.Status(m.dir, to.Name); errors.Is(err, control.ErrTimeout) {
		return &transport.Error{Err: fmt.Errorf("%q does not answer; is its daemon, pid %d, suspended?", to, m.dir.Metadata(to.Name).PID)}
	}
	return nil
}

// awaitStart gives a name that nobody has ever held half a second to appear, as in
// a script that has only just started its daemon. It reports whether it has.
func (m *Mailbox) awaitStart(ctx context.Context, there func() bool) bool {
	for range retry.For(500*time.Millisecond, 5*time.Millisecond) {
		if there() || ctx.Err() != nil {
			return ctx.Err() == nil
		}
	}
	return false
}

// route returns the transport for h, or the reason not to try, before anything
// is written. It is nil for what the daemon itself keeps.
func (m *Mailbox) route(ctx context.Context, h *handoff.Handoff, d Draft, how manner) (transport.Transport, error) {
	if d.To.Group {
		return m.queueFor(d, how)
	}
	t, err := m.transport(d.To.Route, how)
	if _, keeps := t.(transport.Keeper); m.queue != nil && d.Keep > 0 && !keeps && !isPermanent(err) {
		return nil, nil
	}
	if err != nil || d.Keep > 0 || !how.verified && how.request == nil {
		return t, err
	}
	_, err = t.Reach(h.To)
	if errors.Is(err, local.ErrUnknown) && how.verified {
		m.awaitStart(ctx, func() bool {
			_, err = t.Reach(h.To)
			return err == nil
		})
	}
	return t, err
}

// open sends a Handoff that the ledger follows. It is logged first, so that its
// reply cannot come before it.
func (m *Mailbox) open(ctx context.Context, t transport.Transport, h *handoff.Handoff, d Draft, how manner) (sent Sent, err error) {
	sent = Sent{ID: h.ID, To: d.To}
	key, request, shared := task.Key{ID: h.ID, From: m.address()}, *how.request, m.shares(d.To)
	request.Summary = h.Summary
	endTurn := func() {}
	if !shared && d.To.Here() && d.Key == "" { // pi's replies are matched by their order
		if leave, err := m.ledger.InTurn(key.From, d.To); err == nil {
			endTurn = sync.OnceFunc(leave)
			defer endTurn()
		}
	}
	leave, err := m.ledger.Begin(key, request)
	if err == nil {
		defer leave()
	} else if request.Manner == task.Asked || request.Awaited { // send alone needs only a socket
		return sent, fmt.Errorf("the task cannot be recorded: %w", err)
	}
	// That a task has reached an Inbox here can be read back from that Inbox, so only
	// its asking needs a sync, which can go on during the send.
	var syncing errgroup.Group
	syncLog := func() error { return m.ledger.Sync(key) }
	if shared && request.Manner == task.Asked {
		syncing.Go(syncLog)
	}
	sent.Receipt, err = m.carry(ctx, t, h, d, how)
	endTurn()

	// If this is lost, the next reader works it out.
	_, _ = m.ledger.Observe(key, outcomeEvent(request.Manner, sent.Outcome, err))
	if !shared {
		syncing.Go(syncLog)
	}
	if err := syncing.Wait(); err != nil && request.Manner == task.Asked {
		sent.Notes = append(sent.Notes, fmt.Sprintf("a power cut could lose our record of the task: %v", err))
	}
	if err == nil && how.await != nil {
		how.await(sent)
	}
	return sent, err
}

// outcomeEvent returns what a send means for its task.
func outcomeEvent(asked task.Manner, outcome handoff.Outcome, err error) task.Event {
	switch {
	case err == nil && outcome == handoff.Queued:
		return ledger.Moved(task.Queued, "")
	case err == nil:
		return ledger.Moved(task.Delivered, "")
	case transport.OutcomeOf(err) == handoff.NotDelivered || asked != task.Asked:
		return task.Event{Op: task.OpDropped}
	}
	return ledger.Moved(task.Failed, "it was not acked, and may have arrived: "+err.Error())
}

// carry gives h to its transport, or to the outbox.
func (m *Mailbox) carry(ctx context.Context, t transport.Transport, h *handoff.Handoff, d Draft, how manner) (transport.Receipt, error) {
	if k, ok := t.(transport.Keeper); ok {
		return m.leaveWith(ctx, k, h, d, how)
	}
	if d.Keep == 0 {
		return t.Send(ctx, h)
	}
	until := time.Now().Add(d.Keep)
	if m.queue != nil {
		return transport.Receipt{Outcome: handoff.Queued}, m.queue(outbox.Item{Handoff: *h, Mesh: transport.MeshFlag(d.To.Route), Until: until})
	}
	if _, err := control.Call(m.dir, m.name, control.Intent(h)); err != nil {
		return transport.Receipt{}, fmt.Errorf("--keep needs a daemon that this process can speak as (see whoami): %w", err)
	}
	receipt, keepErr := local.Keep(m.dir, h, d.To.Route, until)
	if refusal, ok := errors.AsType[*handoff.Refusal](keepErr); !ok || refusal.Reason != NoRoute(m.name).Reason {
		return receipt, keepErr
	}
	// The daemon keeps nothing for this route, so there is nothing to overtake.
	receipt, err := t.Send(ctx, h)
	if err != nil {
		err = fmt.Errorf("%w, and %w", err, keepErr)
	}
	return receipt, err
}

// leaveWith gives h to a transport that keeps its own mail.
func (m *Mailbox) leaveWith(ctx context.Context, k transport.Keeper, h *handoff.Handoff, d Draft, how manner) (transport.Receipt, error) {
	if how.observed || m.queue != nil && d.Keep > 0 { // Nobody waits for these, and no user chose their limit.
		var leave context.CancelFunc
		ctx, leave = context.WithCancel(ctx)
		leave()
		d.Keep = max(d.Keep, transport.KeeperLifetime)
	}
	await, err := k.Keep(h, d.Keep)
	if err != nil {
		return transport.Receipt{}, err
	}
	how.spoken()
	return await(ctx)
}

// NoRoute is the refusal of a daemon that is asked to keep mail for the Mesh,
// and is not on it.
func NoRoute(name string) *handoff.Refusal {
	return handoff.Refusef("the daemon %q is not on the Mesh; start it with up --mesh", name)
}
