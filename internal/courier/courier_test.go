package courier

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/transporttest"
)

// A side is a directory with one name, which is down, and one link.
type side struct {
	Options
	name  string
	inbox *store.Inbox
	read  store.Pos
}

func newSide(t *testing.T, name string, s link.Settings) *side {
	// These tests sync tens of thousands of times, which costs nothing in memory.
	path, err := os.MkdirTemp("/dev/shm", "xt") //nolint:usetesting // t.TempDir is on the disk
	if err != nil {
		path = testbed.ShortDir(t)
	}
	t.Cleanup(func() { os.RemoveAll(path) })
	dir := registry.Dir(path)
	expect.OK(t, errors.Join(upgrade.Open(dir).Ready(), s.Save(dir)))
	expect.OK(t, dir.SaveSettings(registry.Settings{Name: name}))
	inbox := store.Open(dir.Inbox(name))
	w, err := inbox.NewWriter(store.WriterOptions{})
	expect.OK(t, err)
	t.Cleanup(func() { w.Close() })
	return &side{
		name: name, inbox: inbox,
		Options: Options{Dir: dir, Name: s.Name, Ledger: upgrade.Open(dir), Log: hclog.NewNullLogger(), Down: func(a transport.Arrival) (bool, error) {
			if a.Record.ReadTerms(); a.Record.Status == string(task.Cancelled) { // It is a report, which goes into no Inbox.
				return false, nil
			}
			a.Record.Sender = identity.Decide(a.Evidence)
			return w.Append(a.Record)
		}},
	}
}

func (s *side) waiting() int {
	lanes, _ := s.Ledger.Lanes(ledger.LinkQueue(s.Name))
	return len(lanes)
}

// queue holds a Handoff for s's link. If opened is not nil, it is recorded as the Handoff's task.
func (s *side) queue(t *testing.T, h *handoff.Handoff, opened *task.Task) {
	h.From, h.Kind = s.name, cmp.Or(h.Kind, handoff.Notification)
	mail := &ledger.Mail{Handoff: *h, Route: handoff.Route(s.Name), Queue: ledger.LinkQueue(s.Name), Until: time.Now().Add(time.Hour)}
	if opened != nil {
		mail.Task = opened.Key
	}
	send, err := s.Ledger.RecordSend(mail, opened, false)
	expect.OK(t, err)
	send.Release()
}

// take returns the summaries of what has arrived since it was last called.
func (s *side) take(t *testing.T) (summaries []string) {
	var err error
	s.read, err = s.inbox.Walk(s.read, func(e *store.Entry) error {
		summaries = append(summaries, e.Summary)
		return nil
	})
	expect.OK(t, err)
	return summaries
}

// A pair is two sides, and the holder of the one that connects.
type pair struct {
	near, far *side
	*holder
}

func newPair(t *testing.T) *pair {
	settings := link.Settings{Name: "box", ID: "id", Command: []string{"false"}}
	p := &pair{near: newSide(t, "lead", settings), far: newSide(t, "worker", link.Settings{Name: "laptop", ID: "id"})}
	lock, err := lockLink(p.near.Dir, "box", nil)
	expect.OK(t, err)
	h, release, err := hold(t.Context(), p.near.Options, settings, lock, false)
	expect.OK(t, err)
	t.Cleanup(release)
	p.holder = h
	return p
}

// connect runs one connection over the two sides of a stream, until it fails or hangUp is called.
func (p *pair) connect(nearSide, farSide io.ReadWriteCloser) (ended <-chan struct{}, hangUp func()) {
	var ends sync.WaitGroup
	done := make(chan struct{})
	ends.Go(func() { _ = Serve(context.Background(), p.far.Options, nil, farSide) })
	ends.Go(func() {
		session, err := link.Open(p.life, nearSide, p.end(link.Settings{Name: "box"}), "id")
		if err == nil {
			err = p.run(session, session.Wait)
		}
		p.down(err, false)
	})
	go func() {
		ends.Wait()
		close(done)
	}()
	return done, func() {
		nearSide.Close()
		<-done
	}
}

func TestSuite(t *testing.T) {
	transporttest.Run(t, func(t *testing.T, name string, accept transport.Accept) transport.Transport {
		p := newPair(t)
		dir := p.far.Dir
		claim, err := dir.Claim(registry.Metadata{Name: name, Capabilities: []string{registry.CanInline, registry.CanDedupe, registry.CanLinks}})
		expect.OK(t, err)
		t.Cleanup(claim.Release)
		server := local.NewServer(claim, local.NewFrameReceiver(dir, name, accept).Receive, hclog.NewNullLogger())
		t.Cleanup(server.Close)
		server.Start()
		_, hangUp := p.connect(net.Pipe())
		t.Cleanup(hangUp)
		return overLink{p}
	})
}

// overLink sends over the holder's session, with the label that a command would give.
type overLink struct{ *pair }

func (overLink) Reach(string) (transport.Peer, error) { return transport.Peer{Dedupes: true}, nil }

func (p overLink) Send(ctx context.Context, h *handoff.Handoff) (transport.Receipt, error) {
	label, err := local.LabelOf(p.near.Dir, h)
	way, down := p.transport(&ledger.Mail{Handoff: *h, Route: "box", Label: label})
	if err := cmp.Or(err, down); err != nil {
		return transport.Receipt{}, err
	}
	return way.Send(ctx, h)
}

// A fuse is a stream that breaks once a number of bytes have been written to it.
type fuse struct {
	net.Conn
	left  int
	blown atomic.Bool
}

func (f *fuse) Write(data []byte) (int, error) {
	if len(data) <= f.left {
		f.left -= len(data)
		return f.Conn.Write(data)
	}
	n, _ := f.Conn.Write(data[:f.left])
	f.blown.Store(true)
	f.Close()
	return n, io.ErrClosedPipe
}

func TestCutAtEveryByte(t *testing.T) {
	const shares = 4 // Each spends most of its time waiting.
	var running sync.WaitGroup
	for _, direction := range []string{"there", "back"} {
		for first := range shares {
			running.Go(func() {
				t.Run(fmt.Sprint(direction, first), func(t *testing.T) {
					p, at := newPair(t), first
					for p.exchangeCut(t, direction, at) {
						at += shares
					}
					if at < 300 {
						t.Errorf("the whole exchange had only %d bytes", at)
					}
				})
			})
		}
	}
	running.Wait()
}

// exchangeCut sends two Handoffs one way and one the other, over a connection that
// breaks and then one that does not. It reports whether the first did break.
func (p *pair) exchangeCut(t *testing.T, direction string, at int) bool {
	first, second, reply := fmt.Sprint("a", at), fmt.Sprint("b", at), fmt.Sprint("c", at)
	p.near.queue(t, &handoff.Handoff{ID: handoff.NewID(), To: "worker", Summary: first, Document: "doc"}, nil)
	p.near.queue(t, &handoff.Handoff{ID: handoff.NewID(), To: "worker", Summary: second}, nil)
	p.far.queue(t, &handoff.Handoff{ID: handoff.NewID(), To: "lead", Summary: reply}, nil)
	p.outbox.Look()
	settle := func(nearSide, farSide io.ReadWriteCloser) {
		ended, hangUp := p.connect(nearSide, farSide)
		defer hangUp()
		expect.Eventually(t, "the mail to go, or the stream to break", func() bool {
			select {
			case <-ended:
				return true
			default:
				return p.near.waiting()+p.far.waiting() == 0
			}
		})
	}
	a, b := net.Pipe()
	cut := &fuse{Conn: a, left: at}
	if direction == "there" {
		settle(cut, b)
	} else {
		settle(b, cut)
	}
	if p.near.waiting()+p.far.waiting() > 0 {
		settle(net.Pipe())
	}
	if there, back := p.far.take(t), p.near.take(t); !slices.Equal(there, []string{first, second}) || !slices.Equal(back, []string{reply}) {
		t.Fatalf("cut after %d bytes: %q arrived there, and %q here", at, there, back)
	}
	return cut.blown.Load()
}

// A valve is a stream whose writes, past the first 100 KB, each wait to be let through.
type valve struct {
	net.Conn
	written int
	drips   chan struct{}
	// cancelled says that the cancel has been let through.
	cancelled atomic.Bool
}

func (v *valve) Write(data []byte) (int, error) {
	if v.written += len(data); v.written > 100_000 {
		<-v.drips
	}
	if bytes.Contains(data, []byte("cancel")) {
		v.cancelled.Store(true)
	}
	return v.Conn.Write(data)
}

func TestACancelOvertakesALargeDocumentOrEndsIt(t *testing.T) {
	for _, ofLarge := range []bool{false, true} {
		p := newPair(t)
		ask := func(summary, document string) task.Key {
			h := &handoff.Handoff{ID: handoff.NewID(), To: "worker", Kind: handoff.Task, Summary: summary, Document: document}
			asked := task.Task{Key: task.Key{ID: h.ID, From: handoff.Address{Name: "lead"}}}
			asked.To, asked.Verb = handoff.Address{Name: "worker", Route: "box"}, task.Ask
			p.near.queue(t, h, &asked)
			return asked.Key
		}
		large, small := ask("large", strings.Repeat("x", 8<<20)), ask("small", "")
		p.near.queue(t, &handoff.Handoff{ID: handoff.NewID(), To: "worker", Summary: "after"}, nil)
		cancelled, want := small, []string{"large", "after"}
		if ofLarge {
			cancelled, want = large, []string{"small", "after"}
		}
		p.outbox.Look()
		a, b := net.Pipe()
		slow := &valve{Conn: a, drips: make(chan struct{})}
		_, hangUp := p.connect(slow, b)
		slow.drips <- struct{}{} // The large document is on its way.

		withdrawn, err := p.Ledger.Cancel(cancelled, handoff.Label{Name: "lead"}, false)
		expect.OK(t, err)
		p.outbox.Look()
		expect.Eventually(t, "the cancel", func() bool {
			if !slow.cancelled.Load() {
				select {
				case slow.drips <- struct{}{}:
				default:
				}
			}
			word, _ := p.Ledger.Held(ledger.ReportID(&withdrawn))
			return word.State == ledger.Delivered
		})
		if early := p.far.take(t); slices.Contains(early, "large") {
			t.Errorf("the cancel came after %q", early)
		}
		close(slow.drips)
		expect.Eventually(t, "the rest", func() bool { return p.near.waiting() == 0 })
		p.far.read = store.Pos{}
		if got := p.far.take(t); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		hangUp()
	}
}
