package meshtest

import (
	_ "embed" // for the script
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

//go:embed peer.mjs
var script []byte

// A Handoff is the map of strings that rivetkit sends and receives.
type Handoff map[string]string

// A Client is rivetkit's client, in a process of its own. It makes one call at a time.
type Client struct {
	// Encoding is "bare", "cbor" or "json". It starts as rivetkit's default, "bare".
	Encoding string
	peer     *peer
}

// StartClient starts a rivetkit client of the engine, with the node program on PATH.
func (e *Engine) StartClient() *Client {
	e.t.Helper()
	return &Client{Encoding: "bare", peer: e.startPeer("", "default")}
}

// Send puts h on the queue of the named Node. The text of an error starts with Rivet's group.code for it.
func (c *Client) Send(name string, h Handoff) error {
	c.peer.t.Helper()
	_, err := c.peer.call(request{Name: name, Encoding: c.Encoding, Handoff: h})
	return err
}

// Call runs an action of the named Node, "getDescription" or "setDescription".
func (c *Client) Call(name, action string, args ...string) (string, error) {
	c.peer.t.Helper()
	return c.peer.call(request{Name: name, Encoding: c.Encoding, Action: action, Args: args})
}

// A Node is a rivetkit process that hosts an actor shaped like pi-xfer's.
type Node struct{ peer *peer }

// StartNode starts a rivetkit Node, whose description is "rivetkit NAME", and
// waits until it can be reached. It needs engine [V2].
func (e *Engine) StartNode(name, pool string) *Node {
	e.t.Helper()
	return &Node{peer: e.startPeer(name, pool)}
}

// Next waits for the next Handoff that the Node takes from its queue.
func (n *Node) Next() Handoff {
	n.peer.t.Helper()
	return n.peer.next().Handoff
}

// Kill ends the Node as kill -9 does.
func (n *Node) Kill() {
	n.peer.kill()
}

type request struct {
	Name     string   `json:"name"`
	Encoding string   `json:"encoding"`
	Handoff  Handoff  `json:"handoff,omitempty"`
	Action   string   `json:"action,omitempty"`
	Args     []string `json:"args,omitempty"`
}

type report struct {
	Ready         bool
	Output, Error string
	Handoff       Handoff
}

// A peer is a running peer.mjs.
type peer struct {
	*process
	stdin   io.Writer
	pipe    *os.File
	reports *json.Decoder
}

func (e *Engine) startPeer(name, pool string) *peer {
	t := e.t
	t.Helper()
	if e.process == nil {
		t.Fatal("start the engine first: rivetkit would launch one of its own")
	}
	dir := t.TempDir()
	check(t, os.Symlink(modules(t, V2), filepath.Join(dir, "node_modules")))
	check(t, os.WriteFile(filepath.Join(dir, "peer.mjs"), script, 0o600))
	r, w, err := os.Pipe()
	check(t, err)
	defer w.Close()
	t.Cleanup(func() { r.Close() })

	p := &peer{process: newProcess(t, dir, "node", "peer.mjs"), pipe: r, reports: json.NewDecoder(r)}
	p.cmd.Env = append(p.cmd.Env, "RIVET_RUN_SERVICES=0", "RIVET__TELEMETRY__ENABLED=false",
		"XFER_ENDPOINT="+e.URL, "XFER_TOKEN="+e.Token, "XFER_POOL="+pool, "XFER_NODE="+name)
	p.cmd.ExtraFiles = []*os.File{w}
	p.stdin, err = p.cmd.StdinPipe()
	check(t, err)
	t.Cleanup(p.kill)
	p.start()
	w.Close() // so that the child's exit ends the reports
	if !p.next().Ready {
		t.Fatal("rivetkit reported something before it was ready")
	}
	return p
}

func (p *peer) next() report {
	p.t.Helper()
	check(p.t, p.pipe.SetReadDeadline(time.Now().Add(expect.Patience)))
	var r report
	if err := p.reports.Decode(&r); err != nil {
		p.t.Fatalf("waiting for rivetkit (which needs Node.js 22): %v\n%s", err, p.output())
	}
	return r
}

func (p *peer) call(req request) (string, error) {
	p.t.Helper()
	check(p.t, json.NewEncoder(p.stdin).Encode(req))
	r := p.next()
	if r.Error != "" {
		return "", errors.New(r.Error)
	}
	return r.Output, nil
}
