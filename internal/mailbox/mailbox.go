// Package mailbox implements the operations, or verbs, of one name: ask, tell, reply, take, wait and cancel. The
// commands, the MCP tools, the hooks and the daemon's handlers all use a [Mailbox].
//
// Each verb has its own file. Start with send.go: every verb that sends builds a message, and passes it through
// the three steps there, which are prepare, record and deliver. Every Handoff that arrives, by any transport,
// passes through a [Receiver], in accept.go.
package mailbox

import (
	"os"
	"slices"
	"strconv"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// A Mailbox acts for one name, whether or not its daemon runs. It is safe for concurrent
// use once its fields are set.
type Mailbox struct {
	// Mesh returns the transport of the Mesh. If it is nil, the Mesh cannot be reached.
	Mesh MeshRouter

	dir    registry.Dir
	name   string
	inbox  *store.Inbox
	ledger *ledger.Ledger
	voice  *voice
	// hops is the minimum hop count of every Handoff that this process sends.
	hops int
	// daemon is set only inside a daemon.
	daemon *Daemon
}

// A MeshRouter returns the transport of the Mesh, or an error that says why there is none. If verified is true,
// that transport must fail rather than deliver a Handoff unverified.
type MeshRouter func(verified bool) (transport.Transport, error)

// A Daemon is the daemon that a Mailbox runs in.
type Daemon struct {
	Name string
	// WakeOutbox tells the daemon that its outbox has new mail.
	WakeOutbox func()
}

// Open returns the Mailbox of name, which need not exist yet.
func Open(dir registry.Dir, name string) *Mailbox {
	m := &Mailbox{dir: dir, ledger: upgrade.Open(dir)}
	m.hops, _ = strconv.Atoi(os.Getenv("XFER_HOPS")) // It is set only for a handler's command.
	m = m.As(name)
	m.ledger.Wake = func(q ledger.Queue) { _ = m.wake(q) } // If this fails, the held mail goes out later.
	m.ledger.Planner = planner{m}
	return m
}

// OpenAs is like [Open], for a command that has already worked out which names it can prove.
func OpenAs(c *identity.Caller, name string) *Mailbox {
	m := Open(c.Dir, name)
	m.voice.proofs = c.Proofs
	return m
}

// OpenInDaemon is like [Open], for use inside a daemon. It never waits for mail that is held.
func OpenInDaemon(dir registry.Dir, d Daemon) *Mailbox {
	m := Open(dir, d.Name)
	m.daemon, m.hops, m.voice.holds = &d, 0, true
	return m
}

// OpenFile returns a Mailbox that has no name and no tasks. It only reads the Inbox at path.
func OpenFile(path string) *Mailbox { return &Mailbox{inbox: store.Open(path)} }

// As returns the Mailbox of another name, in the same process and directory.
func (m *Mailbox) As(name string) *Mailbox {
	other := *m
	other.name, other.inbox = name, store.OpenOn(m.dir.Inbox(name), m.ledger.FS)
	other.voice = &voice{dir: m.dir, name: name, proofs: func() []identity.Proof { return identity.Whoami(m.dir) }, accept: other.AcceptForDown}
	return &other
}

// Name returns the name that m acts for.
func (m *Mailbox) Name() string { return m.name }

// Dir returns the directory in which m has its name.
func (m *Mailbox) Dir() registry.Dir { return m.dir }

// Inbox returns m's Inbox.
func (m *Mailbox) Inbox() *store.Inbox { return m.inbox }

// Ledger returns the ledger of m's directory.
func (m *Mailbox) Ledger() *ledger.Ledger { return m.ledger }

// Workspace returns the Workspace that manages the patches of m's tasks.
func (m *Mailbox) Workspace() workspace.Workspace {
	return workspace.Workspace{Ledger: m.ledger, Name: m.name}
}

// Paused reports whether m's name is paused. Mail for a paused name wakes no agent and runs no handler.
func (m *Mailbox) Paused() bool { return m.name != "" && m.dir.Paused(m.name) }

func (m *Mailbox) address() handoff.Address { return handoff.Address{Name: m.name} }

// Address parses an address as a user types it.
func (m *Mailbox) Address(text string) handoff.Address {
	return handoff.ParseAddress(text, m.dir.IsLink)
}

// hasInbox reports whether mail for the address a is stored in an Inbox of this directory, where the ledger can
// read it. It is false for pi, and for a name on another machine.
func (m *Mailbox) hasInbox(a handoff.Address) bool {
	return a.Here() && m.dir.Known(a.Name) && !m.isForeign(a)
}

// isForeign reports whether a is held right now by a program that is not ours.
func (m *Mailbox) isForeign(a handoff.Address) bool {
	return a.Here() && m.dir.Metadata(a.Name).Foreign() && m.Running(a)
}

// Running reports whether a is running, or for a group, whether any member is. A name on
// the Mesh is assumed to be.
func (m *Mailbox) Running(a handoff.Address) bool {
	switch {
	case a.Group:
		g, _ := m.dir.Group(a.Name)
		return slices.ContainsFunc(g.Members, func(name string) bool { return m.Running(handoff.Address{Name: name}) })
	case a.OverLink():
		return courier.Running(m.dir, a)
	}
	return !a.Here() || !registry.IsDead(m.dir.Probe(a.Name))
}
