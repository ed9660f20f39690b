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
	// Proofs returns the result of [Whoami], without the names of the agent host's other chats. The result is
	// computed on first use and cached.
	Proofs func() []Proof

	flag, env string
}

// NewCaller returns this process as a Caller. flag is its --name, if any.
func NewCaller(dir registry.Dir, flag string) *Caller {
	return &Caller{Dir: dir, flag: flag, env: os.Getenv("XFER_NAME"), Proofs: sync.OnceValue(func() []Proof { return ownChat(dir, Whoami(dir)) })}
}

// Given returns the name that the user chose: flag, else XFER_NAME, else "". It is for commands that hold a name
// or set one up.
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

// Named returns --name if it was given, and otherwise XFER_NAME. But it returns "" if the caller can prove another
// name and has only inherited XFER_NAME, so that the proven name wins. XFER_NAME counts as inherited if an
// ancestor has that name, or if the caller's agent host asked for the name and found it in use.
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

// own returns the name that was given, else a name that the caller can prove, else fallback.
func (c *Caller) own(fallback string) string {
	if name := c.Named(); name != "" {
		return name
	}
	proof, _ := c.Proof("")
	return cmp.Or(proof.Name, fallback)
}

// Claim returns the name that the send command claims as the sender. It need not be proven.
func (c *Caller) Claim() string { return c.own(handoff.Anonymous) }

// Reader returns the name whose tasks a command reads. Reading needs no proof.
func (c *Caller) Reader() string { return c.own(registry.Shell) }

// Speaker returns the name that a command sends under when the sender must be verified. That is a name that the
// caller can prove, or else a name that the command must borrow.
//
// It returns an error if the name comes only from XFER_NAME and cannot be proven. The variable may be left over
// from anywhere, so it is not enough reason to borrow a name.
func (c *Caller) Speaker() (string, error) {
	name := c.Reader()
	if _, proven := c.Proof(name); proven || c.flag != "" || c.Named() == "" {
		return name, nil
	}
	fix := "to borrow it, add: " + argv.Join("--name", name)
	if other, ok := c.Proof(""); ok {
		fix = fmt.Sprintf("to send as %q, unset it", other.Name)
	} else if !registry.IsDead(c.Dir.Probe(name)) {
		fix = "if that daemon is yours, first run: " + c.Dir.Command("attach", "--name", name)
	}
	return "", fmt.Errorf("XFER_NAME is %q, which this process cannot prove; %s", name, fix)
}

// Me returns this process as the sender of a Handoff that it stores itself.
func Me() *Peer { return pinned(os.Getpid(), os.Getuid()) }

// ErrNoName is wrapped by [Caller.Daemon] when the directory has no daemon at all.
var ErrNoName = errors.New("no adapter daemon found")

// Daemon returns the name of the daemon that a command applies to. In order of preference, that is the daemon that
// the user named, a daemon whose name the caller can prove, the only running daemon, or the only daemon that has
// left an Inbox.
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

// daemons returns the names of the running daemons or, if none is running, of the daemons that have left an Inbox.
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
