package handlers

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func TestEveryPluginThroughKills(t *testing.T) {
	const total = 1000
	node, script := nodePlugin(t)
	b := &bed{Bed: testbed.New(t), t: t}
	url, posted := unreliableEndpoint(t)
	b.Write("secret", secret)
	b.configure(fmt.Sprintf(`[handlers]
shell = { plugin = "shell", backoff = "5ms", config.command = ["sh", "-c", "cat >>shell.out"] }
webhook = { plugin = "webhook", backoff = "5ms", max_attempts = 6, concurrency = 4, config = { url = %q, secret_file = "secret" } }
inbox = { plugin = "inbox", backoff = "5ms", max_attempts = 100, config.path = "second.inbox.jsonl" }
digest = { plugin = [%q], backoff = "5ms", config.path = "digest.out" }
node = { plugin = [%q, %q], backoff = "5ms", config.path = "node.out" }
`, url, testbed.Build(t, "examples/digest", false), node, script))
	b.up()

	random := rand.New(rand.NewPCG(1, 1))
	id := func(i int) string { return fmt.Sprintf("m%04d", i) }
	for i := range total {
		b.send(id(i), "")
		if i%50 == 49 {
			b.killOne(random)
		}
	}

	for _, name := range []string{"shell", "webhook", "inbox", "digest", "node"} {
		// Each wait has its own patience, so a slow machine need only make progress.
		for left := total; left > 0; {
			left = b.await(name, "further on", func(h view.Handler) bool { return h.Backlog <= max(0, left-100) }).Backlog
		}
	}
	dead := rows[store.DeadJob](b, "handlers", "list", "--dead")
	for name, reached := range map[string]string{"shell": b.Read("shell.out"), "webhook": posted(), "digest": b.Read("digest.out"), "node": b.Read("node.out")} {
		for i := range total {
			if !strings.Contains(reached, id(i)) && !slices.ContainsFunc(dead, func(d store.DeadJob) bool { return d.Handler == name && d.ID == id(i) }) {
				t.Errorf("%s neither reached %s nor is dead", id(i), name)
			}
		}
	}
	if len(dead) > total/10 { // one in 64 should fail six times
		t.Errorf("%d are dead", len(dead))
	}
	filed := b.Run("inbox", "take", "--inbox", "second.inbox.jsonl")
	for i := range total {
		if n := strings.Count(filed, `"id":"`+id(i)+`"`); n != 1 {
			t.Errorf("the second Inbox holds %s %d times", id(i), n)
		}
	}
	for range 10 {
		events := rows[view.Step](b, "trace", id(random.IntN(total)))
		ends := slices.DeleteFunc(slices.Clone(events), func(e view.Step) bool { return e.Event != "done" && e.Event != "dead" })
		if events[0].Event != "stored" || len(ends) != 5 {
			t.Errorf("trace does not give one end for each handler: %+v", events)
		}
	}
	b.daemon.Kill()
	b.wantNothingLeft()
}

// killOne kills the daemon or one of its plugins, once some plugin is at work.
func (b *bed) killOne(random *rand.Rand) {
	b.await("shell", "running", func(h view.Handler) bool { return h.PID != 0 })
	status, err := control.Status(b.Dir, "worker")
	expect.OK(b.t, err)
	if pid := status.Handlers[random.IntN(len(status.Handlers))].PID; random.IntN(3) > 0 && pid != 0 {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		return
	}
	b.daemon.Kill()
	b.up()
}

func nodePlugin(t *testing.T) (node, script string) {
	node = testbed.Need(t, "node")
	dir, err := filepath.Abs("../../../examples/node-plugin")
	expect.OK(t, err)
	if !exists(filepath.Join(dir, "node_modules")) {
		const why = "needs npm ci in examples/node-plugin"
		if os.Getenv("CI") != "" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	return node, filepath.Join(dir, "plugin.js")
}

// unreliableEndpoint verifies each request, and fails half of them. accepted
// returns the ids in the rest.
func unreliableEndpoint(t *testing.T) (url string, accepted func() string) {
	verifier, err := standardwebhooks.NewWebhook(secret)
	expect.OK(t, err)
	var mu sync.Mutex
	var ids strings.Builder
	random := rand.New(rand.NewPCG(2, 2))
	url, _ = endpoint(t, func(w http.ResponseWriter, r *http.Request, _ int) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // its plugin was killed
		}
		record, err := store.ParseRecord(body)
		if err != nil || verifier.Verify(body, r.Header) != nil {
			t.Errorf("not a signed record: %s", body)
		}
		mu.Lock()
		defer mu.Unlock()
		if random.IntN(2) == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(&ids, record.ID)
	})
	return url, func() string {
		mu.Lock()
		defer mu.Unlock()
		return ids.String()
	}
}
