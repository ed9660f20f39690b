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
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sqlitetest"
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

var queue = ledger.NameQueue("a")

// A sender is the daemon of "a", in a directory of its own.
type sender struct {
	t *testing.T
	*ledger.Ledger
	ids []string
}

func newSender(t *testing.T, dir string, disk durable.Disk) *sender {
	l := upgrade.Open(registry.Dir(dir))
	if disk != nil {
		l.FS, l.VFS = durable.FS{Disk: disk}, sqlitetest.Register(t, disk)
		l.Importer = upgrade.Importer{Dir: l.Dir, FS: l.FS}
	}
	return &sender{t: t, Ledger: l}
}

func mail(id string, keep time.Duration) *ledger.Mail {
	h := handoff.Handoff{ID: id, From: "a", To: "b", Kind: handoff.Task, Summary: "s", Document: "d"}
	return &ledger.Mail{Handoff: h, Queue: queue, Until: time.Now().Add(keep)}
}

func (s *sender) hold(m *ledger.Mail) error {
	if !slices.Contains(s.ids, m.ID) {
		s.ids = append(s.ids, m.ID)
	}
	_, err := s.RecordSend(m, nil, false)
	return err
}

func (s *sender) put(all ...*ledger.Mail) *sender {
	for _, m := range all {
		expect.OK(s.t, s.hold(m))
	}
	return s
}

func (s *sender) start(r *receiver) *Outbox {
	return Start(Options{
		Ledger: s.Ledger, Queue: queue, LongestPause: time.Second, Log: hclog.NewNullLogger(),
		Transport: func(*ledger.Mail) (transport.Transport, error) { return &local.Transport{Dir: r.dir}, nil },
	})
}

// settle waits until nothing waits, closes o, and returns the state of all the mail.
func (s *sender) settle(o *Outbox) string {
	expect.Eventually(s.t, "an empty outbox", func() bool {
		lanes, err := s.Lanes(queue)
		return err == nil && len(lanes) == 0
	})
	o.Close(context.Background())
	var states []string
	for _, id := range s.ids {
		if h, _ := s.Held(id); h.State != "" {
			states = append(states, id+":"+string(h.State))
		}
	}
	return strings.Join(states, " ")
}

func TestDeliversInOrderAfterARestart(t *testing.T) {
	r, s := newReceiver(t), newSender(t, t.TempDir(), nil)
	s.put(mail("1", time.Hour), mail("late", -time.Second), mail("2", time.Hour), mail("1", time.Hour), mail("3", time.Hour))
	s.start(r).Close(context.Background())
	o := s.start(r)
	r.listen(t, ours, ack)
	if got := s.settle(o); got != "1:delivered late:expired 2:delivered 3:delivered" || !slices.Equal(r.ids(), []string{"1", "2", "3"}) {
		t.Errorf("states %q, received %q", got, r.ids())
	}
	if kept, _ := filepath.Glob(s.Dir.Ledger("undelivered", "*")); len(kept) != 1 {
		t.Errorf("the undelivered mail is in %q, want one file", kept)
	}
}

func TestDeliversInOrderWhenTheClockGoesBack(t *testing.T) {
	r, s := newReceiver(t), newSender(t, t.TempDir(), nil)
	for i := range 3 {
		s.Now = func() time.Time { return time.Now().Add(time.Duration(-i) * time.Minute) }
		s.put(mail(fmt.Sprint(i), time.Hour))
	}
	r.listen(t, ours, ack)
	if s.settle(s.start(r)); !slices.Equal(r.ids(), []string{"0", "1", "2"}) {
		t.Errorf("received %q", r.ids())
	}
}

// On a slow disk, a short time for keeping mail can pass while it is stored.
func TestASenderAlwaysGetsOneAttempt(t *testing.T) {
	r, awaited := newReceiver(t), mail("awaited", -time.Second)
	r.listen(t, ours, ack)
	awaited.AwaitedUntil = time.Now().Add(time.Hour)
	s := newSender(t, t.TempDir(), nil).put(awaited, mail("left", -time.Second))
	o := s.start(r)
	if receipt, err := Await(t.Context(), s.Ledger, "awaited"); err != nil || receipt.Outcome != handoff.Delivered {
		t.Errorf("got %+v, %v", receipt, err)
	}
	expect.Contains(t, s.settle(o), "left:expired")
	if got := r.ids(); !slices.Equal(got, []string{"awaited"}) {
		t.Errorf("the receiver got %q", got)
	}
}

func TestDamagedMailBlocksNoOther(t *testing.T) {
	r, s := newReceiver(t), newSender(t, t.TempDir(), nil).put(mail("1", time.Hour))
	files, _ := filepath.Glob(s.Dir.Ledger("held", "*"))
	expect.OK(t, os.WriteFile(files[0], []byte("{"), 0o600))
	r.listen(t, ours, ack)
	expect.Contains(t, s.put(mail("2", time.Hour)).settle(s.start(r)), "1:refused 2:delivered")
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
		s := newSender(t, t.TempDir(), nil).put(mail("1", time.Hour))
		if got := s.settle(s.start(r)); got != tt.want || len(r.ids()) != tt.frames {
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
			dir := t.TempDir()
			expect.OK(t, newSender(t, dir, nil).Ready())
			s := newSender(t, dir, disk)
			err := s.hold(mail("1", time.Hour))
			states, frames := s.settle(s.start(r)), len(r.ids())
			switch failed = disk.Failed(); {
			case err != nil && (frames != 0 || (states != "" && states != "1:refused")),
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
	s := newSender(t, root, disk).put(mail("1", time.Hour))
	delivered := map[string]bool{}
	disk.Before = func() {
		for _, image := range disk.Cut() {
			delivered[image] = len(r.ids()) > 0
		}
	}
	r.listen(t, nil, ack)
	s.settle(s.start(r))

	for image, before := range delivered {
		r := newReceiver(t)
		r.listen(t, nil, ack)
		restarted := newSender(t, image, nil)
		restarted.ids = s.ids
		states := restarted.settle(restarted.start(r))
		if again := len(r.ids()) > 0; before && again || !before && !again && states != "1:unknown" {
			t.Errorf("delivered before the cut: %v, and after it: %v; states %q", before, again, states)
		}
	}
	if len(delivered) == 0 {
		t.Error("no cut was tried")
	}
}
