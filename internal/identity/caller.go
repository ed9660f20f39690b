package identity

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// A Caller answers "who am I?" for a command. Every choice of the caller's own
// name is made here, from --name, XFER_NAME and what the process can prove.
type Caller struct {
	Dir registry.Dir
	// Proofs is [Whoami] without the names of the agent host's other chats, looked up at most once.
	Proofs func() []Proof

	flag, env string
}

// NewCaller returns this process as a Caller. flag is its --name, if any.
func NewCaller(dir registry.Dir, flag string) *Caller {
	return &Caller{Dir: dir, flag: flag, env: os.Getenv("XFER_NAME"), Proofs: sync.OnceValue(func() []Proof { return ownChat(dir, Whoami(dir)) })}
}

// Given returns the name that the user chose, if any, for a command that is to
// hold a name or to set one up.
func Given(flag string) string { return cmp.Or(flag, os.Getenv("XFER_NAME")) }

// NameToHold returns the name that a new daemon takes.
func NameToHold(given, configured, cwd string) string {
	return cmp.Or(given, configured, registry.DefaultName(cwd))
}

// Proof returns how the caller can prove name, or any name if that is empty.
func (c *Caller) Proof(name string) (Proof, bool) {
	for _, p := range c.Proofs() {
		if name == "" || p.Name == name {
			return p, true
		}
	}
	return Proof{}, false
}

// Named returns --name, else XFER_NAME. A name that the caller proves wins over
// an XFER_NAME that it only inherited: one that an ancestor has, or that its
// agent host asked for and found in use.
func (c *Caller) Named() string {
	if c.flag != "" || c.env == "" {
		return c.flag
	}
	if _, ok := c.Proof(c.env); !ok && len(c.Proofs()) > 0 && (c.ancestorHas(c.env) || chatOf(c.Dir, c.Proofs()[0].Name).Asked == c.env) {
		return ""
	}
	return c.env
}

func (c *Caller) ancestorHas(name string) bool {
	l := lineageOf(os.Getpid())
	a, attached := Attached(c.Dir, name)
	return attached && l.has(a.PID) || l.listensOn(c.Dir.Socket(name))
}

// own returns the name that was given, else one that is proven, else fallback.
func (c *Caller) own(fallback string) string {
	if name := c.Named(); name != "" {
		return name
	}
	proof, _ := c.Proof("")
	return cmp.Or(proof.Name, fallback)
}

// Claim returns the name that send claims.
func (c *Caller) Claim() string { return c.own(handoff.Anonymous) }

// Reader returns the name whose tasks a command reads, which needs no proof.
func (c *Caller) Reader() string { return c.own(registry.Shell) }

// Speaker returns the name that a command speaks as when it must be verified: the
// one that it proves, else the one that it is to borrow. A variable can be left
// over from anywhere, so XFER_NAME alone borrows nothing.
func (c *Caller) Speaker() (string, error) {
	name := c.Reader()
	if _, proven := c.Proof(name); proven || c.flag != "" || c.Named() == "" {
		return name, nil
	}
	fix := "to borrow it, add: " + argv.Join("--name", name)
	if other, ok := c.Proof(""); ok {
		fix = fmt.Sprintf("to speak as %q, unset it", other.Name)
	} else if !registry.IsDead(c.Dir.Probe(name)) {
		fix = "if that daemon is yours, first run: " + c.Dir.Command("attach", "--name", name)
	}
	return "", fmt.Errorf("XFER_NAME is %q, which this process cannot prove; %s", name, fix)
}

// Me returns this process as the sender of a Handoff that it stores itself.
func Me() *Peer { return pinned(os.Getpid(), os.Getuid()) }

// ErrNoName is wrapped by [Caller.Daemon] when the directory has no daemon at all.
var ErrNoName = errors.New("no adapter daemon found")

// Daemon returns the daemon that a command is about: the one that was named,
// else the one that the caller can speak as, else the only one that runs, else
// the only one that has left an Inbox.
func (c *Caller) Daemon() (string, error) {
	if name := c.Named(); name != "" {
		return name, nil
	}
	for _, proof := range c.Proofs() {
		if proof.Method == handoff.ByCallback || c.Dir.Metadata(proof.Name).PeerKind() == registry.KindAdapterd {
			return proof.Name, nil
		}
	}
	names, err := c.daemons()
	switch {
	case err != nil:
		return "", err
	case len(names) == 0:
		return "", fmt.Errorf("%w in %s; start one with: %s", ErrNoName, c.Dir, c.Dir.Command("up"))
	case len(names) > 1:
		return "", fmt.Errorf("multiple adapter daemons in %s: %q; choose one with --name", c.Dir, names)
	case c.Dir.Settings(names[0]).Agent:
		return "", fmt.Errorf("%q is an agent's name, and this shell is not that agent's; if you mean it, add: %s", names[0], argv.Join("--name", names[0]))
	}
	return names[0], nil
}

// daemons returns those that run, or if none does, those that have left an Inbox.
func (c *Caller) daemons() (names []string, err error) {
	peers, err := c.Dir.Peers()
	for _, peer := range peers {
		if peer.Metadata.PeerKind() == registry.KindAdapterd && !peer.Metadata.Can(registry.Borrowed) && !registry.IsDead(peer.Probe()) {
			names = append(names, peer.Name)
		}
	}
	if len(names) == 0 {
		names = slices.DeleteFunc(c.Dir.InboxNames(), func(name string) bool { return c.Dir.Settings(name).Borrowed })
	}
	return names, err
}
