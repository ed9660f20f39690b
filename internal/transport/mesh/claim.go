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

// keyPrefix starts the key of each of our runners. The engine's listing identifies a runner only by its key,
// so our keys show which name the runner holds: keyPrefix, then the name's digest, then a unique suffix.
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

// ownPool returns the pool for a name that has none configured. Each name gets a separate pool, because the
// engine may start any actor of a pool on any of the pool's runners.
func ownPool(name string) string {
	slug := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(name))
	return "xfer-" + slug[:min(len(slug), 24)] + digest(name)
}

// memory is the state that a Node keeps on disk, so that the engine recognises it as the same runner after a
// restart.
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
	// If the file is missing or damaged, start with a new seed. That only makes the first join slower.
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

// A census is a snapshot, from the engine's listings, of an existing actor and the rest of its pool.
type census struct {
	actor  actor
	status string
	// runners are the keys of the live runners in the actor's pool, apart from this Node.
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

// held reports whether another process holds the name. The actor's status alone is not enough: the actor of a
// live rivetkit Node may be listed as sleeping, and that of a killed one as running. hostedBefore is true if
// this Node last hosted the same actor.
func (c census) held(hostedBefore bool) bool {
	if anyHolds(c.runners, c.actor.name()) {
		return true
	}
	// A rivetkit runner's key does not show which name it holds. Assume that each neighbour without a runner
	// of ours uses one rivetkit runner. spare counts the rivetkit runners that are left over.
	anonymous := len(slices.DeleteFunc(slices.Clone(c.runners), isOurs))
	spare := anonymous
	for _, name := range c.neighbours {
		if !anyHolds(c.runners, name) {
			spare--
		}
	}
	// If none is left over, the listings are ambiguous, so use pi-xfer's rule that a running actor is in use.
	return spare > 0 || anonymous > 0 && c.status == running && !hostedBefore
}

// mayBeHeld reports whether the name could be in use even though held returned false. The actor of a live
// rivetkit Node may be asleep, and any rivetkit runner in the pool could be that Node.
func (c census) mayBeHeld(hostedBefore bool) bool {
	return !hostedBefore && c.status == sleeping && slices.ContainsFunc(c.runners, func(key string) bool { return !isOurs(key) })
}

func (c census) shared() bool {
	return len(c.runners) > 0 || len(c.neighbours) > 0
}

// choosePool decides whether this Node may have its name, and in which pool.
//
// An actor cannot change pools. If no pool is configured and the actor's holder is dead, this Node adopts the
// actor in its current pool, provided that nothing else uses that pool. In a shared pool the actor could wake
// on another Node, which would ack its Handoffs and drop them. choosePool therefore destroys such an actor so
// that it can be created again, but only if it is sure that nobody holds the name.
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
		fix:     "stop that Node, or choose another --name; if it has crashed, its name is free within 45 s",
		lasting: true,
	}
}

// checkRoom returns an error if connecting to pool under key would disrupt a runner that is already there.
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
	// A runner with our key is listed. If it answers, it is a clone of this machine. Otherwise it is this
	// Node's previous connection, and the engine has not yet noticed that it ended.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, runner, _ := e.describe(ctx, n.opts.Name); runner == key {
		return inUse(n.opts.Name, pool)
	}
	return nil
}

// checkNotDestroyed returns errDestroyed if `mesh down` destroyed the actor while this Node was disconnected.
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
