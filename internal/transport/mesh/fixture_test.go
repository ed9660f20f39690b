package mesh_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
)

// TestMain doubles as a Node in a process of its own, for tests to kill.
func TestMain(m *testing.M) {
	if os.Getenv("MESH_TEST_NODE") == "" {
		m.Run()
		return
	}
	c, err := mesh.NewClient(mesh.Source{Engine: os.Args[1], Token: os.Getenv("MESH_TEST_TOKEN")})
	if err == nil {
		_, err = c.Join(context.Background(), new(holder).options(os.Getenv("MESH_TEST_NODE"), os.Args[2]))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	_, _ = os.Stdin.Read(make([]byte, 1)) // until the test ends
}

// spawn runs a Node in a child process, and returns the function that kills it.
func spawn(t *testing.T, e *meshtest.Engine, name, stateDir string) (kill func()) {
	t.Helper()
	cmd := exec.Command(os.Args[0], e.URL, stateDir)
	cmd.Env = []string{"MESH_TEST_NODE=" + name, "MESH_TEST_TOKEN=" + e.Token}
	cmd.Stderr = t.Output()
	_, err := cmd.StdinPipe()
	expect.OK(t, err)
	expect.OK(t, cmd.Start())
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(kill)
	waitReachable(t, clientOf(t, e, ""), name)
	return kill
}

// A holder is a Node that keeps what it receives in memory.
type holder struct {
	*mesh.Node
	// before, if set, runs first in Receive and can fail it.
	before func(mesh.Message) error

	mu          sync.Mutex
	got         []mesh.Message
	description string
}

func (h *holder) options(name, stateDir string) mesh.NodeOptions {
	return mesh.NodeOptions{
		Name: name, StateDir: stateDir, MaxBody: 17 << 20, Logger: hclog.NewNullLogger(),
		Receive: func(message mesh.Message) (*handoff.Label, error) {
			if h.before != nil {
				if err := h.before(message); err != nil {
					return nil, err
				}
			}
			h.mu.Lock()
			defer h.mu.Unlock()
			h.got = append(h.got, message)
			return &handoff.Label{Verification: "unverified", Reason: "unsigned"}, nil
		},
		Description: func() string {
			h.mu.Lock()
			defer h.mu.Unlock()
			return h.description
		},
		SetDescription: func(description string) error {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.description = description
			return nil
		},
	}
}

// join puts h on the Mesh and waits until it is connected.
func (h *holder) join(t *testing.T, c *mesh.Client, name, stateDir string) *holder {
	t.Helper()
	opts := h.options(name, stateDir)
	opts.Logger = hclog.New(&hclog.LoggerOptions{Name: name, Output: t.Output()})
	var err error
	h.Node, err = c.Join(t.Context(), opts)
	expect.OK(t, err)
	t.Cleanup(h.Close)
	h.waitConnected(t, true)
	return h
}

func join(t *testing.T, c *mesh.Client, name string) *holder {
	t.Helper()
	return (&holder{description: "about " + name}).join(t, c, name, t.TempDir())
}

// joinFails checks that Join refuses name with text. When the engine is slow to
// answer, Join returns a Node that is still trying, so it is called again.
func joinFails(t *testing.T, c *mesh.Client, name, stateDir, text string) {
	t.Helper()
	eventually(t, func() error {
		node, err := c.Join(t.Context(), new(holder).options(name, stateDir))
		if err != nil {
			expect.Error(t, err, text)
			return nil
		}
		defer node.Close()
		state := node.State()
		if state.Connected {
			t.Fatalf("%q joined, want an error with %q", name, text)
		}
		return fmt.Errorf("state is %+v, want an error with %q", state, text)
	})
}

func (h *holder) waitConnected(t *testing.T, want bool) {
	t.Helper()
	eventually(t, func() error {
		if state := h.State(); state.Connected != want {
			return fmt.Errorf("state is %+v", state)
		}
		return nil
	})
}

func (h *holder) has(want mesh.Message) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Contains(h.got, want)
}

// receives sends a Handoff to name, and checks that it is h that gets it.
func (h *holder) receives(t *testing.T, c *mesh.Client, name string) {
	t.Helper()
	want := newMessage(name, time.Now().String())
	_, err := c.Send(t.Context(), want, preflight)
	expect.OK(t, err)
	if !h.has(want) {
		t.Fatalf("%q did not get the Handoff that was acked", name)
	}
}

func newMessage(to, document string) mesh.Message {
	return mesh.Message{ID: "m1", From: "lead", To: to, Summary: "交接🙂", Document: document}
}

func clientOf(t *testing.T, e *meshtest.Engine, pool string) *mesh.Client {
	t.Helper()
	c, err := mesh.NewClient(mesh.Source{Engine: e.URL, Token: e.Token, Pool: pool})
	expect.OK(t, err)
	return c
}

// onBothEngines runs test on a fresh engine of each line.
func onBothEngines(t *testing.T, test func(t *testing.T, e *meshtest.Engine, c *mesh.Client)) {
	t.Parallel()
	for _, version := range []string{meshtest.V2, meshtest.V3} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			e := meshtest.StartEngine(t, version)
			test(t, e, clientOf(t, e, ""))
		})
	}
}

// peerOf waits for name to be listed, which on engine 3 takes a moment.
func peerOf(t *testing.T, c *mesh.Client, name string) (peer mesh.Peer) {
	t.Helper()
	eventually(t, func() error {
		peers, err := c.List(t.Context())
		i := slices.IndexFunc(peers, func(p mesh.Peer) bool { return p.Name == name })
		if i < 0 {
			return errors.Join(fmt.Errorf("%q is not in %+v", name, peers), err)
		}
		peer = peers[i]
		return nil
	})
	return peer
}

func waitReachable(t *testing.T, c *mesh.Client, name string) {
	t.Helper()
	eventually(t, func() error {
		if r := c.Check(t.Context(), name); !r.Reachable {
			return errors.New(r.Problem)
		}
		return nil
	})
}

func waitOffline(t *testing.T, c *mesh.Client, name string) {
	t.Helper()
	eventually(t, func() error {
		if r := c.Check(t.Context(), name); !strings.Contains(r.Problem, "offline") {
			return fmt.Errorf("report is %+v", r)
		}
		return nil
	})
}

func eventually(t *testing.T, condition func() error) {
	t.Helper()
	deadline := time.Now().Add(expect.Patience)
	for err := condition(); err != nil; err = condition() {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting:", err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// outcome is what a failed Send should say.
type outcome struct {
	text            string
	sent, permanent bool
}

func (want outcome) of(t *testing.T, c *mesh.Client, h mesh.Message, preflight bool) {
	t.Helper()
	_, err := c.Send(t.Context(), h, preflight)
	expect.Error(t, err, want.text)
	if e, ok := errors.AsType[*transport.Error](err); !ok || e.Sent != want.sent || e.Permanent != want.permanent {
		t.Fatalf("%v: got %#v, want %+v", err, err, want)
	}
}
