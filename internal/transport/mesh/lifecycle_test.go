package mesh_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
)

func TestOneNameOneHolder(t *testing.T) {
	onBothEngines(t, func(t *testing.T, e *meshtest.Engine, c *mesh.Client) {
		state, cloned := t.TempDir(), t.TempDir()
		first := new(holder).join(t, c, "bob", state)
		before := peerOf(t, c, "bob")
		joinFails(t, c, "bob", t.TempDir(), "already in use")
		expect.OK(t, os.CopyFS(cloned, os.DirFS(state)))
		joinFails(t, c, "bob", cloned, "already in use")
		first.receives(t, c, "bob")

		first.Close()
		waitOffline(t, c, "bob")
		joinFails(t, clientOf(t, e, "other"), "bob", t.TempDir(), `not to the configured pool "other"`)

		new(holder).join(t, c, "bob", t.TempDir()).receives(t, c, "bob")
		if after := peerOf(t, c, "bob"); after != before {
			t.Errorf("listed as %+v, want %+v", after, before)
		}
	})
}

func TestRejoinAfterKill(t *testing.T) {
	onBothEngines(t, func(t *testing.T, e *meshtest.Engine, c *mesh.Client) {
		state := t.TempDir()
		kill := spawn(t, e, "bob", state)
		before := runnerOf(t, c, "bob")
		kill()
		waitOffline(t, c, "bob")
		for range 3 { // after a kill, then after a Close of each kind of run
			bob := new(holder).join(t, c, "bob", state)
			bob.receives(t, c, "bob")
			// Under another key it would wait 15 s or more for the engine to give up on the old one.
			if after := runnerOf(t, c, "bob"); after != before {
				t.Errorf("came back as runner %q, want %q", after, before)
			}
			bob.Close()
		}
	})
}

func TestEngineRestart(t *testing.T) {
	onBothEngines(t, func(t *testing.T, e *meshtest.Engine, c *mesh.Client) {
		bob := join(t, c, "bob")
		if e.Version == meshtest.V2 {
			e.Kill()
		} else {
			e.Stop()
		}
		bob.waitConnected(t, false)

		carol := new(holder)
		var err error
		carol.Node, err = c.Join(t.Context(), carol.options("carol", t.TempDir()))
		expect.OK(t, err)
		t.Cleanup(carol.Close)
		if state := carol.State(); state.Connected || state.Error == "" {
			t.Errorf("without an engine the state is %+v", state)
		}

		e.Start()
		bob.waitConnected(t, true)
		bob.receives(t, c, "bob")
		carol.waitConnected(t, true)
		carol.receives(t, c, "carol")
	})
}

func TestDown(t *testing.T) {
	onBothEngines(t, func(t *testing.T, _ *meshtest.Engine, c *mesh.Client) {
		state := t.TempDir()
		bob := new(holder).join(t, c, "bob", state)
		want := peerOf(t, c, "bob").ActorID
		if got, err := c.Down(t.Context(), "bob"); got != want || err != nil {
			t.Fatalf("Down = %q, %v; want %q", got, err, want)
		}
		eventually(t, func() error {
			if state := bob.State(); state.Connected || !strings.Contains(state.Error, "mesh down") {
				return fmt.Errorf("state is %+v", state)
			}
			return nil
		})
		if got, err := c.Down(t.Context(), "bob"); got != "" || err != nil {
			t.Fatalf("second Down = %q, %v", got, err)
		}
		if r := c.Check(t.Context(), "bob"); r.Reachable || !strings.Contains(r.Problem, "not found") || r.Fix == "" {
			t.Errorf("report is %+v", r)
		}
		bob.Close()
		new(holder).join(t, c, "bob", state).receives(t, c, "bob")
	})
}

func TestCloseFinishesRequests(t *testing.T) {
	onBothEngines(t, func(t *testing.T, _ *meshtest.Engine, c *mesh.Client) {
		entered, release := make(chan struct{}), make(chan struct{})
		bob := &holder{before: func(h mesh.Message) error {
			if h.Document == "slow" {
				close(entered)
				<-release
			}
			return nil
		}}
		bob.join(t, c, "bob", t.TempDir())
		var group errgroup.Group
		group.Go(func() error {
			_, err := c.Send(t.Context(), newMessage("bob", "slow"), preflight)
			return err
		})
		<-entered
		bob.receives(t, c, "bob")
		go bob.Close()
		eventually(t, func() error {
			if _, err := c.Send(t.Context(), newMessage("bob", ""), preflight); err == nil || !strings.Contains(err.Error(), "shutting down") {
				return fmt.Errorf("a send during Close gave %v", err) //nolint:errorlint // err may be nil
			}
			return nil
		})
		close(release)
		expect.OK(t, group.Wait())
	})
}

func TestConfiguredPoolIsShared(t *testing.T) {
	onBothEngines(t, func(t *testing.T, e *meshtest.Engine, _ *mesh.Client) {
		c := clientOf(t, e, "team")
		if strings.HasSuffix(t.Name(), meshtest.V3) {
			join(t, c, "a").receives(t, c, "a")
			joinFails(t, c, "b", t.TempDir(), "cannot share a pool")
			return
		}
		holders := map[string]*holder{}
		for _, name := range []string{"a", "b", "c"} {
			holders[name] = join(t, c, name)
		}
		for name, h := range holders {
			h.receives(t, c, name)
		}
		holders["a"].Close()
		waitOffline(t, c, "a")
		join(t, c, "a").receives(t, c, "a")
	})
}

func TestAdoptFromSharedPool(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	c := clientOf(t, e, "")
	e.StartNode("alice", "default")
	alice := peerOf(t, c, "alice")

	// Asleep, a rivetkit Node that is alone in its pool is still live.
	putToSleep(t, e, alice.ActorID)
	joinFails(t, c, "alice", t.TempDir(), "already in use")

	// With the pool configured, a Node of ours shares it, and has to get its actor to itself.
	state := t.TempDir()
	bob := new(holder).join(t, clientOf(t, e, "default"), "bob", state)
	bob.receives(t, c, "bob")
	bob.Close()

	// The listings do not say whose the rivetkit runner is, so a stranger may
	// destroy neither actor.
	for _, name := range []string{"alice", "bob"} {
		putToSleep(t, e, peerOf(t, c, name).ActorID)
		joinFails(t, c, name, t.TempDir(), "in use")
	}

	// With no pool configured, the machine that held it moves it out.
	new(holder).join(t, c, "bob", state).receives(t, c, "bob")
	if p := peerOf(t, c, "bob"); p.Pool == "default" {
		t.Errorf("listed as %+v", p)
	}
	if p := peerOf(t, c, "alice"); p.ActorID != alice.ActorID {
		t.Errorf("the neighbour is now %+v", p)
	}
	waitReachable(t, c, "alice")
}

func TestListPages(t *testing.T) {
	onBothEngines(t, func(t *testing.T, _ *meshtest.Engine, c *mesh.Client) {
		c.SetPageSize(2)
		for _, name := range []string{"d", "a", "e", "c"} {
			join(t, c, name)
		}
		join(t, c, "b").Close()
		want := []string{"● a about a", "○ b ", "● c about c", "● d about d", "● e about e"}
		eventually(t, func() error {
			peers, err := c.List(t.Context())
			var got []string
			for _, p := range peers {
				got = append(got, p.Mark()+" "+p.Name+" "+p.Description)
			}
			if err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("got %q, want %q", got, want)
			}
			return err
		})
	})
}

// putToSleep does to an actor what rivetkit does after 30 idle seconds.
func putToSleep(t *testing.T, e *meshtest.Engine, actorID string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, e.URL+"/actors/"+actorID+"/sleep?namespace=default", strings.NewReader("{}"))
	expect.OK(t, err)
	req.Header.Set("Authorization", "Bearer "+e.Token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	expect.OK(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Fatal(resp.Status)
	}
}

func runnerOf(t *testing.T, c *mesh.Client, name string) string {
	t.Helper()
	runner, err := c.Runner(t.Context(), name)
	expect.OK(t, err)
	return runner
}
