// Package mailbox is what one name can do: ask, tell, reply, take, wait and
// cancel. The commands, the MCP tools, the hooks and the daemon's handlers all go
// through a [Mailbox], and only parse and print. Whatever arrives, by any
// transport, goes through a [Receiver].
package mailbox

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox/outbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A Mailbox acts for one name, whether or not its daemon runs. It is safe for
// concurrent use once its fields are set.
type Mailbox struct {
	// Remote finds the transport of the Mesh. Without it there is none.
	Remote Router

	dir    registry.Dir
	name   string
	inbox  *store.Inbox
	ledger *ledger.Ledger

	// proofs returns the names that this process can prove.
	proofs func() []identity.Proof
	// hops is the least hop count of what this process sends.
	hops int
	// queue is set in the name's own daemon, and puts a Handoff in its outbox.
	queue func(outbox.Item) error
	loans loans
}

// A Router returns the transport of a route, or why there is none. If verified
// is set, that transport must fail rather than deliver unverified.
type Router func(route handoff.Route, verified bool) (transport.Transport, error)

// Open returns the Mailbox of name, which need not exist yet.
func Open(dir registry.Dir, name string) *Mailbox {
	m := &Mailbox{dir: dir, name: name, inbox: store.Open(dir.Inbox(name)), proofs: func() []identity.Proof { return identity.Whoami(dir) }}
	m.ledger = &ledger.Ledger{Dir: dir, Now: time.Now, Deposit: m.depositNotice}
	m.hops, _ = strconv.Atoi(os.Getenv("XFER_HOPS")) // set only in a handler's command
	return m
}

// OpenAs is like [Open], for a command that has worked out who it is.
func OpenAs(c *identity.Caller, name string) *Mailbox {
	m := Open(c.Dir, name)
	m.proofs = c.Proofs
	return m
}

// OpenHeld is like [Open], for the daemon that holds name. What it keeps goes to
// queue, and is not waited for.
func OpenHeld(dir registry.Dir, name string, queue func(outbox.Item) error) *Mailbox {
	m := Open(dir, name)
	m.queue, m.hops = queue, 0
	return m
}

// OpenFile returns a Mailbox that has no name and no tasks, and only reads the
// Inbox at path.
func OpenFile(path string) *Mailbox { return &Mailbox{inbox: store.Open(path)} }

// Name returns the name that m acts for.
func (m *Mailbox) Name() string { return m.name }

// Dir returns the directory in which m has its name.
func (m *Mailbox) Dir() registry.Dir { return m.dir }

// Inbox returns m's Inbox, for what only looks at it.
func (m *Mailbox) Inbox() *store.Inbox { return m.inbox }

func (m *Mailbox) address() handoff.Address { return handoff.Address{Name: m.name} }

// Address reads an address as a user types it.
func (m *Mailbox) Address(text string) handoff.Address {
	return handoff.ParseAddress(text, m.dir.IsLink)
}

// Transport is the [transport.Router] of m's outbox.
func (m *Mailbox) Transport(route handoff.Route) (transport.Transport, error) {
	return m.transport(route, manner{verified: true, toDown: true})
}

func (m *Mailbox) transport(route handoff.Route, how manner) (transport.Transport, error) {
	switch {
	case route == handoff.Local:
		t := &local.Transport{Dir: m.dir, Verified: how.verified}
		if how.toDown {
			t.Down = (&Receiver{Append: m.deposit, ledger: m.ledger}).Accept
		}
		return t, nil
	case route != handoff.Mesh:
		return m.overLink(string(route), how)
	case m.Remote == nil:
		return nil, fmt.Errorf("there is no way to @%s from here", route)
	}
	return m.Remote(route, how.verified)
}

// keeper returns the transport of a route, if that keeps its own mail.
func (m *Mailbox) keeper(route handoff.Route) (transport.Keeper, bool) {
	t, _ := m.transport(route, manner{})
	k, ok := t.(transport.Keeper)
	return k, ok
}

// shares reports whether what is sent to a lands in an Inbox of this directory,
// where the ledger sees it. That is not so for pi, or for another machine.
func (m *Mailbox) shares(a handoff.Address) bool {
	if !a.Here() {
		return false
	}
	if holder := m.dir.Metadata(a.Name); holder.Name != "" && !holder.Can(registry.CanReplyTo) && m.Running(a) {
		return false
	}
	return m.dir.Known(a.Name)
}

// Running reports whether a's name is held, or that of any of a group's members.
// Of one on the Mesh it is assumed.
func (m *Mailbox) Running(a handoff.Address) bool {
	if a.Group {
		g, _ := m.dir.Group(a.Name)
		return slices.ContainsFunc(g.Members, func(name string) bool { return m.Running(handoff.Address{Name: name}) })
	}
	if k, ok := m.keeper(a.Route); ok {
		return k.Running(a.Name)
	}
	return !a.Here() || !registry.IsDead(m.dir.Probe(a.Name))
}

// maxHops returns how long a chain of Handoffs name allows.
func (m *Mailbox) maxHops(name string) int {
	return cmp.Or(m.dir.Settings(name).MaxHops, handoff.DefaultMaxHops)
}

// Tidy applies retention to the ledger, and is the [store.WriterOptions].Spare
// of m's Inbox.
func (m *Mailbox) Tidy() ([]store.Pos, error) {
	spared, err := m.ledger.Spare(m.name)
	_ = m.ledger.Prune(cmp.Or(m.dir.Settings(m.name).Retention, store.DefaultRetention)) // the next time will do
	return spared, err
}
