package mesh

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
)

func TestHeld(t *testing.T) {
	ours := func(name string) string { return memory{Seed: "elsewhere"}.key(name, "default") }
	for name, tc := range map[string]struct {
		status              string
		runners, neighbours []string
		hostedBefore, want  bool
	}{
		"killed, yet listed as running":     {status: running},
		"our Node on another machine":       {status: crashed, runners: []string{ours("alice")}, hostedBefore: true, want: true},
		"our Node of another name":          {status: running, runners: []string{ours("bob")}, neighbours: []string{"bob"}},
		"rivetkit, asleep and alone":        {status: sleeping, runners: []string{"js"}, hostedBefore: true, want: true},
		"rivetkit, a runner for each name":  {status: sleeping, runners: []string{"js", "js2"}, neighbours: []string{"bob"}, want: true},
		"rivetkit beside our Node":          {status: sleeping, runners: []string{"js", ours("bob")}, neighbours: []string{"bob"}, want: true},
		"the neighbour's runner, asleep":    {status: sleeping, runners: []string{"js"}, neighbours: []string{"bob"}},
		"the neighbour's runner, running":   {status: running, runners: []string{"js"}, neighbours: []string{"bob"}, want: true},
		"the same, after this one's kill-9": {status: running, runners: []string{"js"}, neighbours: []string{"bob"}, hostedBefore: true},
	} {
		c := census{actor: actor{Key: "alice"}, status: tc.status, runners: tc.runners, neighbours: tc.neighbours}
		if got := c.held(tc.hostedBefore); got != tc.want {
			t.Errorf("%s: held = %t", name, got)
		}
	}
}

func TestVerdict(t *testing.T) {
	for listed, want := range map[string][2]string{ // with a runner, and without
		`{"connectable_ts": 1, "error": null}`:   {"Running", "NoRunner"},
		`{"connectable_ts": 1, "sleep_ts": 2}`:   {"Sleeping", "NoRunner"},
		`{"sleep_ts": null}`:                     {"Pending", "NoRunner"},
		`{"sleep_ts": 2, "error": "no_envoys"}`:  {"Mismatch", "NoRunner"},
		`{"error": {"message": "no_envoys"}}`:    {"Mismatch", "NoRunner"},
		`{"error": {"envoy_connection_lost":1}}`: {"Crashed", "Crashed"},
	} {
		var a actor
		if err := json.Unmarshal([]byte(listed), &a); err != nil {
			t.Fatal(err)
		}
		status := engine{}.status(a)
		if got := [2]string{verdict(status, true), verdict(status, false)}; got != want {
			t.Errorf("%s: got %v, want %v", listed, got, want)
		}
	}
}

func TestDamagedMemoryIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "runner.json")
	if err := os.WriteFile(path, []byte(`{"seed": "AB`), 0o600); err != nil {
		t.Fatal(err)
	}
	first, err := loadMemory(path)
	if again, _ := loadMemory(path); err != nil || first.Seed == "" || again != first {
		t.Errorf("loaded %+v, %v, and then %+v", first, err, again)
	}
}

// A Node that was cut off stays away after `mesh down`, but joins an engine
// that has lost its data.
func TestDestroyedOrForgotten(t *testing.T) {
	t.Parallel()
	for _, version := range []string{meshtest.V2, meshtest.V3} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			e := meshtest.StartEngine(t, version)
			s, err := sessionFrom(t, "", Source{Engine: e.URL, Token: e.Token})
			if err != nil {
				t.Fatal(err)
			}
			options := testResponder(nil).opts
			options.Name, options.StateDir = "bob", t.TempDir()
			n, err := s.client.Join(t.Context(), options)
			if err != nil {
				t.Fatal(err)
			}
			defer n.Close()
			for deadline := time.Now().Add(expect.Patience); !n.State().Connected; time.Sleep(pollInterval) {
				if time.Now().After(deadline) {
					t.Fatal(n.State().Error)
				}
			}
			n.Close()
			id, err := s.client.Down(t.Context(), "bob")
			if err != nil {
				t.Fatal(err)
			}
			if err := n.checkNotDestroyed(t.Context(), s); !errors.Is(err, errDestroyed) {
				t.Errorf("after Down: %v", err)
			}
			n.memory.Actor = id[:5] + "abcdefgh" + id[13:]
			if err := n.checkNotDestroyed(t.Context(), s); err != nil {
				t.Errorf("for an actor that the engine does not know: %v", err)
			}
		})
	}
}

// A Node that came back under another key would wait for the engine to give up
// on the old one.
func TestAStoredSeedGivesTheSameKey(t *testing.T) {
	m, err := loadMemory("../../e2e/formats/testdata/v1/xfer/worker.state/mesh/runner.json")
	if got := m.key("worker", "p"); err != nil || got != "xfer-adapterd-87eba76e7f31-e9cd884caf8b" {
		t.Errorf("got %s, %v", got, err)
	}
}
