package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// This file chooses the route of an outgoing Handoff. Either this process sends the Handoff over a transport, or
// the ledger holds it in the queue of a pool, a link, a plan or our daemon.

// keptAttempt is how long a sender waits for the result of the first attempt to deliver kept mail, which is mail
// with Draft.Keep set.
const keptAttempt = 3 * time.Second

// route sets out.transport or out.mail.Queue. It returns an error if the send should not even be attempted.
func (m *Mailbox) route(out *outgoing) (err error) {
	msg := out.msg
	switch {
	case msg.To.Group:
		return m.routeToPool(out)
	case msg.To.OverLink():
		return m.routeOverLink(out)
	case msg.plan != nil:
		return m.routeByPlan(out)
	case msg.Keep > 0:
		if kept, err := m.routeToOutbox(out); kept || err != nil {
			return err
		}
	}
	if out.transport, err = m.transport(msg.To.Route, !msg.claimOnly, !msg.IfRunning); err != nil || (msg.claimOnly && msg.opens == nil) {
		return err
	}
	reach := func() bool {
		_, err = out.transport.Reach(msg.To.Name)
		return err == nil
	}
	if !reach() && errors.Is(err, local.ErrUnknown) && !msg.claimOnly {
		registry.AwaitStart(reach)
	}
	return err
}

// Transport returns the transport with which a daemon's outbox sends kept mail.
func (m *Mailbox) Transport(route handoff.Route) (transport.Transport, error) {
	return m.transport(route, true, true)
}

// transport returns the transport for this machine or for the Mesh. If toDown is true, the local transport may
// store a Handoff for a known name that is down.
func (m *Mailbox) transport(route handoff.Route, verified, toDown bool) (transport.Transport, error) {
	switch {
	case route == handoff.Mesh && m.Mesh == nil:
		return nil, errors.New("there is no way to @mesh from here")
	case route == handoff.Mesh:
		return m.Mesh(verified)
	case toDown:
		return &local.Transport{Dir: m.dir, Verified: verified, AcceptForDown: m.AcceptForDown}, nil
	}
	return &local.Transport{Dir: m.dir, Verified: verified}, nil
}

func (m *Mailbox) routeToPool(out *outgoing) error {
	to := out.msg.To
	if out.msg.opens == nil || out.msg.opens.Group == "" {
		return fmt.Errorf("%q is a group, which only ask and tell can reach", to)
	}
	if _, err := m.Audience(to); err != nil {
		return err
	}
	if out.msg.IfRunning && !m.Running(to) {
		return fmt.Errorf("no member of %q is running (without --if-running, the task waits for one)", to)
	}
	out.mail.Queue = ledger.PoolQueue(to.Name)
	return nil
}

func (m *Mailbox) routeOverLink(out *outgoing) error {
	msg, mail, name := out.msg, &out.mail, string(out.msg.To.Route)
	if !m.dir.IsLink(name) {
		return transport.Permanent(fmt.Errorf("there is no link %q any more; see: %s", name, m.dir.Command("link", "list")))
	}
	s, err := link.Load(m.dir, name)
	if err == nil && msg.opens != nil && !s.Connects() && !s.Allows(m.name) {
		return transport.Permanent(fmt.Errorf("no reply could reach %q, since the link %s has --allow for %q only", m.name, name, s.Allow))
	}
	if err == nil && msg.IfRunning {
		err = courier.Connect(context.Background(), m.dir, s)
	}
	if err != nil {
		return &transport.Error{Err: err}
	}
	// An answer must go to the machine that asked, even if another machine has since connected under the same link
	// name.
	mail.Queue, mail.Peer, mail.Once, mail.IfRunning = ledger.LinkQueue(name), s.ID, msg.Keep == 0, msg.IfRunning
	if msg.answers != nil {
		mail.Peer = cmp.Or(msg.answers.LinkID, msg.about.Peer, s.ID)
	} else if msg.about.From == msg.To || (msg.about.To == msg.To && msg.opens == nil) {
		mail.Peer = cmp.Or(msg.about.Peer, s.ID)
	}
	lifetime := ledger.LinkLifetime
	if msg.about.From == msg.To && msg.opens == nil {
		lifetime = ledger.WorkLifetime
	}
	if m.daemon == nil { // Only a user's --keep sets the limit, and only a user waits.
		lifetime, mail.AwaitedUntil = cmp.Or(msg.Keep, lifetime), time.Now().Add(courier.FirstAttempt(len(mail.Document)))
	}
	if mail.Until = m.ledger.Now().Add(lifetime); mail.Plan != nil {
		mail.AwaitedUntil = time.Time{}
	}
	return nil
}

// routeByPlan routes mail that waits for other tasks, and then goes to a name in this directory or on the Mesh.
func (m *Mailbox) routeByPlan(out *outgoing) error {
	to, mail := out.msg.To, &out.mail
	if to.Route == handoff.Mesh {
		mail.Queue, mail.Until = ledger.NameQueue(m.name), m.ledger.Now().Add(cmp.Or(out.msg.Keep, ledger.MeshLifetime))
		if status, _ := control.Status(m.dir, m.name); status.Mesh == "" && out.msg.label == nil {
			return fmt.Errorf("only your daemon can send this later, and %w", NotOnMesh(m.name))
		}
		return nil
	}
	if mail.Queue = ledger.InboxQueue(to.Name); m.isForeign(to) {
		return transport.Permanent(fmt.Errorf("%q does not run xfer-adapterd, so a task cannot be held for it; wait for the earlier tasks, and then ask it", to))
	}
	if !registry.AwaitStart(func() bool { return m.dir.Known(to.Name) }) {
		return transport.Permanent(m.dir.ErrUnknown(to.Name))
	}
	return nil
}

// routeToOutbox puts the mail in our daemon's outbox queue. It reports false with no error if the daemon cannot
// deliver the mail, but this process may be able to send it directly.
func (m *Mailbox) routeToOutbox(out *outgoing) (kept bool, err error) {
	mail := &out.mail
	if m.daemon != nil {
		mail.Queue, mail.Until = ledger.NameQueue(m.daemon.Name), m.ledger.Now().Add(out.msg.Keep)
		return true, nil
	}
	if _, err := control.Call(m.dir, m.name, control.Intent(&mail.Handoff)); err != nil {
		return false, fmt.Errorf("--keep needs a running daemon for your own name (see xfer whoami): %w", err)
	}
	if mail.Route == handoff.Mesh {
		if status, _ := control.Status(m.dir, m.name); status.Mesh == "" {
			out.unkept = NotOnMesh(m.name)
			return false, nil
		}
	}
	mail.Queue, mail.Until, mail.AwaitedUntil = ledger.NameQueue(m.name), m.ledger.Now().Add(out.msg.Keep), time.Now().Add(keptAttempt)
	return true, nil
}

// NotOnMesh returns the refusal that a daemon gives if it is asked to send over the Mesh, and is not on the Mesh.
func NotOnMesh(name string) *handoff.Refusal {
	return handoff.Refusef("the daemon %q is not on the Mesh; start it with up --mesh", name)
}

// keepIfOnMesh sets d.Keep for mail that goes over the Mesh, so that our daemon retries until the receiver is
// running. Mail about a task needs that, because the Mesh stores nothing for a name that is down.
func (m *Mailbox) keepIfOnMesh(d *Draft) {
	if d.To.Route == handoff.Mesh && d.Keep == 0 && !d.IfRunning && !m.voice.mustBorrow() {
		d.Keep = ledger.MeshLifetime
	}
}

// checkNotSuspended returns an error if the receiver's daemon is suspended. It is called before we borrow a name.
// Otherwise every other borrower of that name would have to wait until our send timed out.
func (m *Mailbox) checkNotSuspended(to handoff.Address) error {
	if !to.Here() || m.voice.proves() {
		return nil
	}
	if _, err := control.Status(m.dir, to.Name); errors.Is(err, control.ErrTimeout) {
		return &transport.Error{Err: fmt.Errorf("%q does not answer; is its daemon, pid %d, suspended?", to, m.dir.Metadata(to.Name).PID)}
	}
	return nil
}

// holdUp returns a warning if mail for an address will have no effect for now, because
// the name is paused, or no member of the group can take it.
func (m *Mailbox) holdUp(to handoff.Address) string {
	if to.Here() && m.dir.Paused(to.Name) {
		return fmt.Sprintf("%q is paused, so its messages are stored and wait for: %s", to.Name, m.dir.Command("resume", to.Name))
	}
	if !to.Group {
		return ""
	}
	members, _ := m.Audience(to)
	note := fmt.Sprintf("no member of %q is running; its tasks wait for one", to)
	for _, member := range members {
		if !m.Running(member) {
			continue
		}
		if !m.dir.Paused(member.Name) {
			return ""
		}
		note = fmt.Sprintf("every running member of %q is paused; its tasks wait for: %s", to, m.dir.Command("resume", member.Name))
	}
	return note
}
