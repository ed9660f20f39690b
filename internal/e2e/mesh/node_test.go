package mesh

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
)

func TestRivetkit(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	bob := newMachine(t, e, "bob").join()
	bob.run("describe", "Reviews Go")

	client := e.StartClient()
	expect.OK(t, client.Send("bob", meshtest.Handoff{"id": "m1", "from": "js", "to": "bob", "summary": "Hi", "document": "kind: task\n交接🙂"}))
	bob.wantLabel("m1", "unverified (unsigned)")
	if r := bob.record("m1"); r.From != "js" || r.Kind != "task" || r.Text() != "kind: task\n交接🙂" {
		t.Errorf("record: %+v", r)
	}
	if got, err := client.Call("bob", "getDescription"); got != "Reviews Go" || err != nil {
		t.Errorf("description = %q, %v", got, err)
	}
	_, err := client.Call("bob", "setDescription", "Set from afar")
	expect.OK(t, err)
	expect.Contains(t, bob.run("list"), "Set from afar")

	node := e.StartNode("js", "js-pool")
	id := bob.send("js")
	if h := node.Next(); h["id"] != id || h["from"] != "bob" || h["summary"] != "Review this" || !strings.HasSuffix(h["document"], "kind: task\n交接🙂\n") {
		t.Errorf("the rivetkit Node got %v", h)
	}
	bob.Write("big.md", strings.Repeat("x", 100<<10))
	bob.fails("mesh send js big.md Big --kind task --keep 1h", "64 KiB", "not-delivered")
}

func TestCommands(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	alice, bob := newMachine(t, e, "alice"), newMachine(t, e, "bob")
	bob.fails("mesh status", "not found", "fix: ")
	alice.fails("mesh send bob - Hi --kind task", "not found", "not-delivered")

	key := bob.run("mesh", "key")
	info, err := os.Stat(identity.KeyPath(bob.Dir, "bob"))
	expect.OK(t, err)
	if !strings.HasPrefix(key, "ed25519:") || strings.Count(key, "\n") != 1 || key != bob.run("mesh", "key") || info.Mode().Perm() != 0o600 {
		t.Errorf("mesh key printed %q, and made a file of mode %v", key, info.Mode())
	}

	bob.join().run("describe", "Reviews Go")
	// On a slow machine the banner can come before the join.
	banner, _, _ := strings.Cut(bob.daemon.Output(), "inbox: ")
	if beforeBanner, _, _ := strings.Cut(banner, "🟢"); strings.Contains(beforeBanner, "on the Mesh") {
		expect.Contains(t, banner, `🟢 xfer-adapterd up as "bob" — `+bob.Dir.Socket("bob")+" [mesh]\n")
	}
	expect.Eventually(t, "bob in the list", func() bool {
		list := alice.run("mesh", "list")
		return strings.Contains(list, "● Running") && strings.Contains(list, "Reviews Go")
	})
	expect.Contains(t, alice.run("mesh", "list", "--json"), `"name":"bob"`)
	expect.Contains(t, bob.run("status", "--json"), `"mesh":"connected"`)
	bob.awaitSays("doctor", `"bob" can be reached`)
	expect.Contains(t, bob.run("service", "print", "--mesh"), "--mesh-config")

	rival := newMachine(t, e, "bob")
	if r := rival.awaitSays("up --mesh -- true", "already in use"); r.Status != 1 {
		t.Errorf("up with a name in use: %+v, want status 1", r)
	}
	bob.wantLabel(alice.send("bob"), "unverified (unsigned)")

	alice.token += "-wrong"
	alice.fails("mesh list --token "+alice.token, "token")

	expect.Contains(t, bob.run("mesh", "down"), `🛑 mesh node "bob" destroyed (actor `)
	expect.Contains(t, bob.run("mesh", "down"), `no mesh node "bob"; nothing to destroy`)
	expect.Eventually(t, "the daemon to notice", func() bool { return strings.Contains(bob.run("status"), "mesh down") })
	bob.fails("doctor", "off the Mesh")
	rival.join().wantLabel(alice.send("bob"), "unverified (unsigned)")

	rival.daemon.Stop()
	expect.Eventually(t, "bob to be offline", func() bool { return strings.Contains(alice.run("mesh", "list"), "○ NoRunner") })
	alice.fails("mesh send bob - Hi --kind task", "offline", "not-delivered")
}

func TestTheEngineIsAway(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	e.Kill()
	bob := newMachine(t, e, "bob")
	bob.fails("up --mesh --check", "cannot join the Mesh")
	if banner := bob.up().daemon.Output(); strings.Contains(banner, "[mesh]") {
		t.Errorf("the banner claims a join:\n%s", banner)
	}
	expect.Contains(t, bob.run("send", "bob", "-", "Local", "--kind", "task"), " delivered")
	bob.fails("mesh status", "cannot be reached", "fix: ")
	bob.fails("mesh send bob - Hi --kind task", "not-delivered")
	bob.fails("doctor", "off the Mesh")

	e.Start()
	bob.awaitReachable()
	bob.wantLabel(bob.send("bob"), "unverified (unknown-key)")
}

// An old engine is played by the real one, behind a proxy that asks it for a
// protocol that it does not have.
func TestAnEngineThatIsTooOld(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	engine, err := url.Parse(e.URL)
	expect.OK(t, err)
	var old atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metadata" && old.Load() {
			fmt.Fprint(w, `{"runtime":"engine","version":"2.3.10","envoy_protocol_version":7}`)
			return
		}
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "protocol_version=8", "protocol_version=99", 1)
		httputil.NewSingleHostReverseProxy(engine).ServeHTTP(w, r)
	}))
	defer proxy.Close()
	bob := newMachine(t, e, "bob")
	check := "up --mesh --check --engine " + proxy.URL + " --token " + e.Token
	bob.awaitSays(check, "ws.invalid_request") // the engine's own word, as it is new enough
	old.Store(true)
	bob.awaitSays(check, "❌ the engine at "+proxy.URL+", version 2.3.10, is too old: it does not speak envoy protocol 8; upgrade it to 2.3.19")
}

func TestEngine3(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V3)
	alice, bob := newMachine(t, e, "alice"), newMachine(t, e, "bob")
	bob.Write(configFile, trusts(alice))
	bob.join()
	bob.wantLabel(alice.join().send("bob"), signed)
}

func TestKeptHandoffsArriveOnceThroughKills(t *testing.T) {
	t.Parallel()
	const total = 500
	e := meshtest.StartEngine(t, meshtest.V2)
	alice, bob := setUp(t, testbed.New(t), e, "alice"), setUp(t, testbed.New(t), e, "bob")
	bob.Write(configFile, trusts(alice))
	alice.join()
	bob.join()

	// Each kill comes while the senders still have Handoffs in hand.
	var senders sync.WaitGroup
	next := make(chan int)
	stop := sync.OnceFunc(func() { close(next); senders.Wait() })
	defer stop()
	for range 4 {
		senders.Go(func() {
			for n := range next {
				out, err := alice.Command("mesh", "send", "bob", "-", fmt.Sprint(n), "--kind", "task", "--keep", "1h").CombinedOutput()
				if err != nil || !strings.HasSuffix(string(out), " queued\n") {
					t.Errorf("send %d: %v\n%s", n, err, out)
				}
				alice.noToken(string(out))
			}
		})
	}
	for n := range total {
		switch next <- n; n {
		case 100:
			bob.daemon.Kill()
			bob.up()
		case 200:
			e.Kill()
		case 300:
			e.Start()
		}
	}
	stop()

	for waiting := total + 1; waiting > 0; {
		expect.Eventually(t, "the outbox to go on", func() bool {
			kept, err := upgrade.Open(alice.Dir).Undelivered(ledger.NameQueue("alice"))
			expect.OK(t, err)
			before := waiting
			waiting = len(kept)
			return waiting < before
		})
	}
	times := map[string]int{}
	for _, r := range bob.Pending("bob") {
		if times[r.Summary]++; r.Sender.String() != signed {
			t.Errorf("%s arrived %v", r.Summary, r.Sender)
		}
	}
	for n := range total {
		if got := times[fmt.Sprint(n)]; got != 1 {
			t.Errorf("%d arrived %d times", n, got)
		}
	}
}

func TestANodeLogsWhatItCannotStore(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	bob, client := newMachine(t, e, "bob").join(), e.StartClient()
	if client.Send("bob", meshtest.Handoff{"id": "m1", "summary": strings.Repeat("x", handoff.MaxSummary+1)}) == nil {
		t.Error("a summary past the limit was acked")
	}
	bob.daemon.Await("the summary is too large")

	expect.OK(t, os.Mkdir(bob.Dir.Inbox("bob"), 0o700))
	if r := bob.try("", "mesh", "send", "bob", "-", "Hi", "--kind", "task"); r.Status != 1 || strings.Contains(r.Stderr, bob.Home) {
		t.Errorf("the sender got %+v", r)
	}
	bob.daemon.Await("not a regular file")
}

func TestTheOutboxWaitsUntilItCanSign(t *testing.T) {
	t.Parallel()
	e := meshtest.StartEngine(t, meshtest.V2)
	alice, bob := newMachine(t, e, "alice"), newMachine(t, e, "bob")
	bob.Write(configFile, trusts(alice))
	id := alice.join().send("bob", "--keep", "1h")
	keyPath := identity.KeyPath(alice.Dir, "alice")
	key, err := os.ReadFile(keyPath)
	expect.OK(t, errors.Join(err, durable.WriteFile(keyPath, []byte("damaged"), 0o600)))
	expect.Eventually(t, "status to say why", func() bool { return strings.Contains(alice.run("status"), "cannot be signed") })

	bob.join()
	expect.OK(t, durable.WriteFile(keyPath, key, 0o600))
	expect.Eventually(t, "the message", func() bool { return len(bob.Pending("bob")) > 0 })
	bob.wantLabel(id, signed)
}
