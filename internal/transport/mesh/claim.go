package mesh

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// A runner's key is all that the engine's listing tells of it. Ours say which
// name they hold: keyPrefix, the name's digest, and a part of their own.
const keyPrefix = "xfer-adapterd-"

func isOurs(key string) bool { return strings.HasPrefix(key, keyPrefix) }

// anyHolds reports whether one of runners is a Node of ours that holds name.
func anyHolds(runners []string, name string) bool {
	prefix := keyPrefix + digest(name) + "-"
	return slices.ContainsFunc(runners, func(key string) bool { return strings.HasPrefix(key, prefix) })
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}

// piXferPool is the pool of every pi-xfer Node that has none configured.
const piXferPool = "default"

// ownPool is the pool of a name that has none configured. The engine starts
// any actor of a pool on any of its runners, so Nodes are best kept apart.
func ownPool(name string) string {
	slug := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(name))
	return "xfer-" + slug[:min(len(slug), 24)] + digest(name)
}

// memory is what a Node keeps on disk, so that the engine takes its next
// process for the same runner.
type memory struct {
	Seed string `json:"seed"`
	// Actor is the id of the actor last hosted.
	Actor string `json:"actor,omitempty"`
}

func loadMemory(path string) (memory, error) {
	var m memory
	data, err := os.ReadFile(path)
	if durable.IgnoreMissing(err) != nil {
		return m, err
	}
	// Starting afresh costs no more than a slower first join.
	if json.Unmarshal(data, &m) != nil || m.Seed == "" {
		m = memory{Seed: rand.Text()}
		return m, m.save(path)
	}
	return m, nil
}

func (m memory) save(path string) error {
	return durable.WriteFile(path, encodingJSON.marshal(m), 0o600)
}

// key returns this machine's runner key for name in pool.
func (m memory) key(name, pool string) string {
	return keyPrefix + digest(name) + "-" + digest(m.Seed+pool)
}

// A census is what the engine lists around an existing actor.
type census struct {
	actor  actor
	status string
	// runners are the live ones in the actor's pool, apart from this Node.
	runners []string
	// neighbours are the names of the other actors in that pool.
	neighbours []string
}

func takeCensus(ctx context.Context, e engine, a actor, self string) (census, error) {
	runners, err := e.runners(ctx, a.pool())
	if err != nil {
		return census{}, err
	}
	c := census{actor: a, status: e.status(a)}
	c.runners = slices.DeleteFunc(runners, func(key string) bool { return key == self })
	if len(c.runners) == 0 && a.pool() == ownPool(a.name()) {
		return c, nil
	}
	all, err := e.actors(ctx, url.Values{})
	for _, other := range all {
		if other.pool() == a.pool() && other.ID != a.ID {
			c.neighbours = append(c.neighbours, other.name())
		}
	}
	return c, err
}

// held reports whether another process holds the name. The actor's status alone
// misleads both ways: a live rivetkit Node sleeps, and a killed one seems to run.
func (c census) held(hostedBefore bool) bool {
	if anyHolds(c.runners, c.actor.name()) {
		return true
	}
	// A rivetkit runner does not say whose it is. spare counts those that are
	// left when each neighbour without a runner of ours has been given one.
	anonymous := len(slices.DeleteFunc(slices.Clone(c.runners), isOurs))
	spare := anonymous
	for _, name := range c.neighbours {
		if !anyHolds(c.runners, name) {
			spare--
		}
	}
	// With none to spare the listings cannot tell, and pi-xfer's rule decides.
	return spare > 0 || anonymous > 0 && c.status == running && !hostedBefore
}

// mayBeHeld reports whether a name that is not held could yet be: a live
// rivetkit Node sleeps, and any of the pool's rivetkit runners could be it.
func (c census) mayBeHeld(hostedBefore bool) bool {
	return !hostedBefore && c.status == sleeping && slices.ContainsFunc(c.runners, func(key string) bool { return !isOurs(key) })
}

func (c census) shared() bool {
	return len(c.runners) > 0 || len(c.neighbours) > 0
}

// choosePool decides whether this Node may have its name, and in which pool.
//
// An actor cannot change pools. With none configured, a dead actor is adopted
// where it is if it has that pool to itself. In a shared pool it could wake on
// another Node, which would ack its Handoffs and drop them, so it is replaced,
// though never on a guess.
func (n *Node) choosePool(ctx context.Context, e engine) (string, error) {
	name, configured := n.opts.Name, n.client.pool
	pool := cmp.Or(configured, ownPool(name))
	a, err := e.find(ctx, name)
	if err != nil {
		return "", err
	}
	if a == nil {
		return pool, n.checkNotDestroyed(ctx, e.session)
	}
	c, err := takeCensus(ctx, e, *a, n.memory.key(name, a.pool()))
	switch {
	case err != nil:
		return "", err
	case c.held(a.ID == n.memory.Actor):
		return "", inUse(name, a.pool())
	case a.pool() == pool, configured == "" && !c.shared():
		if a.pool() == piXferPool && configured == "" && !n.joined {
			n.opts.Logger.Warn("the name stays in pi-xfer's pool, where a pi-xfer Node that joins later can drop its messages while this daemon is down; " +
				"to move it out, run `xfer mesh down` and restart")
		}
		n.responder.expect(a.ID)
		return a.pool(), nil
	case configured != "":
		return "", &problem{
			what:    fmt.Sprintf("mesh name %q belongs to pool %q, not to the configured pool %q", name, a.pool(), pool),
			fix:     "configure that pool or none, or free the name with `xfer mesh down --name NAME`",
			lasting: true,
		}
	case c.mayBeHeld(a.ID == n.memory.Actor):
		return "", &problem{
			what:    fmt.Sprintf("mesh name %q may be in use: it is asleep in pool %q, which has a live pi-xfer Node", name, a.pool()),
			fix:     "if its holder has ended, free it with `xfer mesh down --name NAME`",
			lasting: true,
		}
	}
	n.opts.Logger.Warn("moving the name out of a shared pool", "from", a.pool(), "to", pool, "old_actor", a.ID)
	n.responder.expect("")
	n.joined = false
	return pool, e.destroy(ctx, *a)
}

func inUse(name, pool string) error {
	return &problem{
		what:    fmt.Sprintf("mesh name %q is already in use by a live Node in pool %q", name, pool),
		fix:     "stop that Node, or choose another --name; one that died without a word is forgotten within 45 s",
		lasting: true,
	}
}

// checkRoom fails if connecting under key would do harm to a runner of pool.
func (n *Node) checkRoom(ctx context.Context, e engine, pool, key string) error {
	runners, err := e.runners(ctx, pool)
	others := slices.DeleteFunc(slices.Clone(runners), func(other string) bool { return other == key })
	if anyHolds(others, n.opts.Name) {
		return inUse(n.opts.Name, pool)
	}
	if len(others) > 0 && e.v3 { // Engine 3 does not move an actor that one runner declines to another.
		return &problem{
			what:    fmt.Sprintf("pool %q has another Node, and on this engine Nodes cannot share a pool", pool),
			fix:     `leave out "pool" in mesh.config.json, and --pool`,
			lasting: true,
		}
	}
	if !slices.Contains(runners, key) {
		return err
	}
	// The same key is a clone of this machine if it answers. If not, it is this
	// Node's last connection, whose end the engine has yet to notice.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, runner, _ := e.describe(ctx, n.opts.Name); runner == key {
		return inUse(n.opts.Name, pool)
	}
	return nil
}

// checkNotDestroyed catches a `mesh down` made while this Node was cut off.
func (n *Node) checkNotDestroyed(ctx context.Context, s *session) error {
	if !n.joined {
		return nil
	}
	destroyed, err := s.wasDestroyed(ctx, n.memory.Actor)
	if destroyed {
		return errDestroyed
	}
	return err
}
