package outbox

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/durabletest"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// A receiver holds the name "b", and notes the id of each frame.
type receiver struct {
	dir registry.Dir

	mu  sync.Mutex
	got []string
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{dir: registry.Dir(testbed.ShortDir(t))}
	t.Setenv("TMPDIR", string(r.dir))
	return r
}

// listen answers the nth frame, from 1, with the line that answer returns.
func (r *receiver) listen(t *testing.T, capabilities []string, answer func(n int, id string) string) {
	metadata, _ := json.Marshal(registry.Metadata{Name: "b", Capabilities: capabilities})
	if err := os.WriteFile(filepath.Join(string(r.dir), "b.json"), metadata, 0o600); err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("unix", r.dir.Socket("b"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			line, _ := bufio.NewReader(conn).ReadBytes('\n')
			if f, _ := wire.ParseFrame(line); f.Type == wire.TypeNotify {
				r.mu.Lock()
				r.got = append(r.got, f.ID)
				fmt.Fprint(conn, answer(len(r.got), f.ID))
				r.mu.Unlock()
			}
			conn.Close()
		}
	}()
}

func (r *receiver) ids() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.got)
}

func ack(_ int, id string) string {
	return `{"type":"ack","msg_id":"` + id + `","outcome":"delivered"}` + "\n"
}

var ours = []string{registry.CanInline, registry.CanDedupe}

func (r *receiver) open(root string, disk durable.Disk) *Outbox {
	return Open(Options{
		Folder: Folder(filepath.Join(root, "outbox")), Routes: func(handoff.Route) (transport.Transport, error) { return &local.Transport{Dir: r.dir}, nil }, Holding: func() bool { return true },
		Logger: hclog.NewNullLogger(), FS: durable.FS{Disk: disk},
	})
}

func item(id string, keep time.Duration) Item {
	return Item{Handoff: handoff.Handoff{ID: id, From: "a", To: "b", Kind: handoff.Task, Summary: "s", Document: "d"}, Until: time.Now().Add(keep)}
}

// settle waits until nothing waits, closes o, and returns each Item's state.
func settle(t *testing.T, o *Outbox) string {
	t.Helper()
	expect.Eventually(t, "an empty outbox", func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.items == 0
	})
	o.Close(context.Background())
	items, err := o.Folder.List()
	if err != nil {
		t.Fatal(err)
	}
	var states []string
	for _, item := range items {
		states = append(states, item.Handoff.ID+":"+string(item.State))
	}
	return strings.Join(states, " ")
}

func put(t *testing.T, o *Outbox, items ...Item) {
	t.Helper()
	for _, item := range items {
		if err := o.Put(item); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDeliversInOrderAfterARestart(t *testing.T) {
	r, root := newReceiver(t), t.TempDir()
	o := r.open(root, nil)
	put(t, o, item("1", time.Hour), item("late", -time.Second), item("2", time.Hour), item("1", time.Hour), item("3", time.Hour))
	o.Close(context.Background())
	o = r.open(root, nil)
	r.listen(t, ours, ack)
	if got := settle(t, o); got != "1:delivered late:expired 2:delivered 3:delivered" || !slices.Equal(r.ids(), []string{"1", "2", "3"}) {
		t.Errorf("states %q, received %q", got, r.ids())
	}
	if late, _ := o.Folder.Find("late"); late.Handoff.Document != "d" {
		t.Error("an expired Handoff lost its document")
	}
}

// On a slow disk, a short time for keeping an Item can pass while it is stored.
func TestASenderAlwaysGetsOneAttempt(t *testing.T) {
	r := newReceiver(t)
	r.listen(t, ours, ack)
	o := r.open(t.TempDir(), nil)
	if receipt, err := o.Send(t.Context(), item("awaited", -time.Second)); err != nil || receipt.Outcome != handoff.Delivered {
		t.Errorf("got %+v, %v", receipt, err)
	}
	expect.OK(t, o.Put(item("left", -time.Second)))
	expect.Contains(t, settle(t, o), "left:expired")
	if got := r.ids(); !slices.Equal(got, []string{"awaited"}) {
		t.Errorf("the receiver got %q", got)
	}
}

func TestADamagedItemBlocksNoOther(t *testing.T) {
	r := newReceiver(t)
	o := r.open(t.TempDir(), nil)
	defer o.Close(context.Background())
	put(t, o, item("1", time.Hour), item("2", time.Hour))
	expect.Eventually(t, "the first attempt to be stored", func() bool {
		first, _ := o.Folder.Find("1")
		return first.LastError != ""
	})
	if err := os.WriteFile(o.Folder.file("1"), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.listen(t, ours, ack)
	expect.Eventually(t, "the second Handoff", func() bool { return slices.Contains(r.ids(), "2") })
}

func TestWhatIsSentAgain(t *testing.T) {
	for _, tt := range []struct {
		capabilities []string
		first, want  string
		frames       int
	}{
		{ours, "", "1:delivered", 2},
		{nil, "", "1:unknown", 1},
		{ours, `{"type":"xfer-refused","reason":"full","temporary":true}` + "\n", "1:delivered", 2},
		{ours, `{"type":"xfer-refused","reason":"too large"}` + "\n", "1:refused", 1},
	} {
		r := newReceiver(t)
		r.listen(t, tt.capabilities, func(n int, id string) string {
			if n == 1 {
				return tt.first
			}
			return ack(n, id)
		})
		o := r.open(t.TempDir(), nil)
		put(t, o, item("1", time.Hour))
		if got := settle(t, o); got != tt.want || len(r.ids()) != tt.frames {
			t.Errorf("%+v: got %s after %d frames", tt, got, len(r.ids()))
		}
	}
}

// A peer that does not deduplicate must get each Handoff at most once, and any
// other at least once, whichever operation fails.
func TestEachOperationFails(t *testing.T) {
	for _, capabilities := range [][]string{ours, nil} {
		for at, failed := 1, true; failed; at++ {
			r, disk := newReceiver(t), &durabletest.Failing{At: at, Short: true}
			r.listen(t, capabilities, ack)
			o := r.open(t.TempDir(), disk)
			err := o.Put(item("1", time.Hour))
			states, frames := settle(t, o), len(r.ids())
			switch failed = disk.Failed(); {
			case err != nil && (frames != 0 || states != ""),
				err == nil && capabilities != nil && (frames == 0 || states != "1:delivered"),
				err == nil && capabilities == nil && (frames > 1 || frames == 0 && states != "1:unknown"):
				t.Errorf("failure %d, capabilities %q: error %v, %d frames, states %q", at, capabilities, err, frames, states)
			}
		}
	}
}

func TestPowerCutBeforeEachOperation(t *testing.T) {
	r, root := newReceiver(t), t.TempDir()
	disk := durabletest.NewVolatile(t, root)
	o := r.open(root, disk)
	o.Close(context.Background()) // so that Put only stores
	put(t, o, item("1", time.Hour))
	delivered := map[string]bool{}
	disk.Before = func() {
		for _, image := range disk.Cut() {
			delivered[image] = len(r.ids()) > 0
		}
	}
	r.listen(t, nil, ack)
	settle(t, r.open(root, disk))

	for image, before := range delivered {
		r := newReceiver(t)
		r.listen(t, nil, ack)
		states := settle(t, r.open(image, nil))
		if again := len(r.ids()) > 0; before && again || !before && !again && states != "1:unknown" {
			t.Errorf("delivered before the cut: %v, and after it: %v; states %q", before, again, states)
		}
	}
	if len(delivered) == 0 {
		t.Error("no cut was tried")
	}
}
