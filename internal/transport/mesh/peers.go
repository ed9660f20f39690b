package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

const (
	lookupTimeout   = 6 * time.Second
	listTimeout     = 30 * time.Second
	describeTimeout = 3 * time.Second
	describeAtOnce  = 16
	// downTimeout is long enough for the engine to time out a Node that has just been killed.
	downTimeout = time.Minute
)

// The verdicts on whether a name can receive mail. pi-xfer calls them Delivery verdicts, and uses the same
// words.
const (
	running  = "Running"
	sleeping = "Sleeping"
	pending  = "Pending"
	crashed  = "Crashed"
	noRunner = "NoRunner"
	mismatch = "Mismatch"
	unknown  = "Unknown"
	// idle is only an actor's status, never a verdict. It means that the engine has found no runner for the
	// actor.
	idle = "Idle"
)

// A Peer is a name on the Mesh. Its strings come from other machines, so they are untrusted.
type Peer struct {
	Name string `json:"name"`
	// Verdict is Running, Sleeping, Pending, Crashed, NoRunner, Mismatch or Unknown.
	Verdict     string `json:"verdict"`
	Pool        string `json:"pool"`
	ActorID     string `json:"actor_id"`
	Description string `json:"description,omitempty"`
}

var marks = map[string]string{running: "●", sleeping: "◐", noRunner: "○", mismatch: "⚠", pending: "·", crashed: "✗"}

// Mark returns pi-xfer's symbol for the verdict.
func (p Peer) Mark() string { return cmp.Or(marks[p.Verdict], "?") }

func newPeer(a actor, verdict string) Peer {
	return Peer{Name: a.name(), Verdict: verdict, Pool: a.pool(), ActorID: a.ID}
}

// verdict returns the verdict for an actor with the given status. live is true if any runner could host the
// actor.
func verdict(status string, live bool) string {
	switch {
	case status == crashed:
		return crashed
	case !live:
		return noRunner
	case status == idle:
		return mismatch
	}
	return status
}

// canHost reports whether any of runners would take the actor of name.
func canHost(runners []string, name string) bool {
	return anyHolds(runners, name) || slices.ContainsFunc(runners, func(key string) bool { return !isOurs(key) })
}

// List returns every name on the Mesh, sorted. A Node that does not return its description within a few
// seconds is listed without one.
func (c *Client) List(ctx context.Context) ([]Peer, error) {
	s, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	peers, err := s.peers(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*describeTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(describeAtOnce)
	for i, p := range peers {
		if (p.Verdict == running || p.Verdict == sleeping) && checkName(p.Name) == nil {
			group.Go(func() error {
				peers[i].Description, _, _ = s.describe(ctx, p.Name)
				return nil
			})
		}
	}
	return peers, group.Wait()
}

func (s *session) peers(ctx context.Context) ([]Peer, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	e, err := s.engine(ctx)
	if err != nil {
		return nil, err
	}
	actors, err := s.actors(ctx, url.Values{})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(actors, func(a, b actor) int { return strings.Compare(a.name(), b.name()) })
	pools := map[string][]int{}
	for i, a := range actors {
		pools[a.pool()] = append(pools[a.pool()], i)
	}
	peers := make([]Peer, len(actors))
	var group errgroup.Group
	group.SetLimit(describeAtOnce)
	for pool, members := range pools {
		group.Go(func() error {
			runners, err := e.runners(ctx, pool)
			for _, i := range members {
				a := actors[i]
				peers[i] = newPeer(a, verdict(e.status(a), canHost(runners, a.name())))
				if err != nil && peers[i].Verdict != crashed {
					peers[i].Verdict = unknown
				}
			}
			return nil
		})
	}
	return peers, group.Wait()
}

// describe asks a Node for its description, which wakes its actor. runner is the key of the process that
// answered, or "" if that is not one of our Nodes.
func (s *session) describe(ctx context.Context, name string) (description, runner string, err error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	reply, header, err := s.gateway(ctx, name, pathGet, encodeNoArgs())
	if errors.Is(err, context.DeadlineExceeded) {
		return "", "", &problem{
			what: fmt.Sprintf("mesh node %q does not answer through the engine's gateway", name),
			fix:  "if it has just replaced a process that was killed, allow the engine 45 s to notice",
		}
	}
	if err == nil {
		err = unwrap(reply, &description)
	}
	return description, header.Get(headerRunner), err
}

// preflight looks name up in the engine's listings. It returns an error if the name has no actor, or if no
// live runner could host it.
func (s *session) preflight(ctx context.Context, name string) (Peer, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	e, err := s.engine(ctx)
	if err != nil {
		return Peer{}, err
	}
	a, err := s.find(ctx, name)
	if err != nil {
		return Peer{}, err
	}
	if a == nil {
		return Peer{}, notFound(name)
	}
	runners, err := e.runners(ctx, a.pool())
	if err != nil {
		return Peer{}, err
	}
	live := canHost(runners, name)
	peer := newPeer(*a, verdict(e.status(*a), live))
	if !live {
		return peer, &problem{
			what: fmt.Sprintf("mesh node %q is offline (%s)", name, peer.Verdict),
			fix:  "start it on its machine with `xfer up --mesh`",
		}
	}
	return peer, nil
}

func notFound(name string) error {
	return &problem{
		what: fmt.Sprintf("mesh node %q not found", name),
		fix:  "look for it in `xfer mesh list`, or start it with `xfer up --mesh`",
	}
}

// A Report says whether a Node can be reached, and if not, why and what to do.
type Report struct {
	Reachable bool `json:"reachable"`
	// Verdict is as in [Peer], and Unknown if the name is not listed.
	Verdict string `json:"verdict"`
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// Check tests whether the named Node can be reached, by calling it along the same path that a Handoff takes.
func (c *Client) Check(ctx context.Context, name string) Report {
	peer, err := c.check(ctx, name)
	report := Report{Reachable: err == nil, Verdict: cmp.Or(peer.Verdict, unknown)}
	if p, ok := errors.AsType[*problem](err); ok {
		report.Problem, report.Fix = p.what, p.fix
	} else if err != nil {
		report.Problem, report.Fix = err.Error(), "see the logs of the engine and of the Node"
	}
	return report
}

func (c *Client) check(ctx context.Context, name string) (Peer, error) {
	if err := checkName(name); err != nil {
		return Peer{}, err
	}
	s, err := c.open(ctx)
	if err != nil {
		return Peer{}, err
	}
	peer, err := s.preflight(ctx, name)
	if err == nil {
		_, _, err = s.describe(ctx, name)
	}
	return peer, err
}

// Down destroys the actor of name and returns its id, or "" if there is none.
// A [Node] that holds the name leaves the Mesh and does not come back.
func (c *Client) Down(ctx context.Context, name string) (actorID string, err error) {
	s, err := c.open(ctx)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, downTimeout)
	defer cancel()
	a, err := s.find(ctx, name)
	if a == nil {
		return "", err
	}
	if err := s.destroy(ctx, *a); err != nil {
		return "", err
	}
	// Engine 3 can free the name before it lists the actor as destroyed. Wait for that listing, because a
	// Node that is reconnecting relies on it to know that it must stay off the Mesh.
	ctx, stop := context.WithTimeout(ctx, lookupTimeout)
	defer stop()
	for {
		if listed, _ := s.wasDestroyed(ctx, a.ID); listed || !retry.Sleep(ctx, pollInterval) {
			return a.ID, nil
		}
	}
}
