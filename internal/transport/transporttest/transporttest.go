// Package transporttest is the test suite that every [transport.Transport] must pass. A transport's tests
// call [Run].
package transporttest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// A Setup starts a receiver called name, which passes incoming Handoffs to accept and runs until the test
// ends. It waits until the receiver can be reached, and then returns a Transport that sends to it. The sender
// must not be able to prove any name.
type Setup func(t *testing.T, name string, accept transport.Accept) transport.Transport

const receiver = "worker"

// Run runs the suite against one receiver.
func Run(t *testing.T, setup Setup) {
	s := new(suite)
	s.Transport = setup(t, receiver, s.accept)
	t.Run("a Handoff arrives whole", s.arrivesWhole)
	t.Run("delivered means stored", s.deliveredMeansStored)
	t.Run("a claim is no proof", s.claimIsNoProof)
	t.Run("a repeat is delivered, and gets no new label", s.repeat)
	t.Run("a failure says whether to try again", s.failures)
	t.Run("nothing is sent to an unknown name", s.unknownName)
	t.Run("a send that is cut short may have arrived", s.cutShort)
	t.Run("senders may be concurrent", s.concurrent)
}

type suite struct {
	transport.Transport
	// inboxes maps the id of each Handoff to the inbox that waits for it.
	inboxes sync.Map
}

// An inbox is a test's callback, which gets a labelled record in place of a real Inbox.
type inbox func(*store.Record) (duplicate bool, err error)

func (s *suite) accept(a transport.Arrival) (duplicate bool, err error) {
	a.Record.Sender = identity.Decide(a.Evidence)
	in, ok := s.inboxes.Load(a.Record.ID)
	if !ok {
		return false, handoff.Refusef("no test sent the id %q", a.Record.ID)
	}
	return in.(inbox)(a.Record)
}

func (s *suite) send(ctx context.Context, h *handoff.Handoff, in inbox) (transport.Receipt, error) {
	s.inboxes.Store(h.ID, in)
	return s.Send(ctx, h)
}

// deliver sends h, which must be delivered, and returns what had been stored
// when Send returned. Storing takes delay.
func (s *suite) deliver(t *testing.T, h *handoff.Handoff, delay time.Duration) (*store.Record, transport.Receipt) {
	t.Helper()
	var stored atomic.Pointer[store.Record]
	receipt, err := s.send(t.Context(), h, func(r *store.Record) (bool, error) {
		time.Sleep(delay)
		stored.Store(r)
		return false, nil
	})
	if err != nil || receipt.Outcome != handoff.Delivered || stored.Load() == nil {
		t.Fatalf("got %+v, %v; stored: %t", receipt, err, stored.Load() != nil)
	}
	return stored.Load(), receipt
}

func task(body string) *handoff.Handoff {
	return &handoff.Handoff{ID: handoff.NewID(), From: "lead", To: receiver, Kind: handoff.Task, Summary: "Review", Document: "kind: task\n" + body}
}

func (s *suite) arrivesWhole(t *testing.T) {
	for name, body := range map[string]string{
		"empty": "",
		"odd":   "交接🙂\r\n\r\nkind: notification\n\x00\x1b\"\\\u2028 no line end",
		"large": strings.Repeat("a line\n", 300_000),
	} {
		sent := task(body)
		sent.Summary, sent.ReplyTo, sent.Hops = "Re: 交接\nand \"more\"", "earlier", 3
		record, _ := s.deliver(t, sent, 0)
		got := record.Handoff()
		// A transport may append "@" and the Handoff's origin to the sender's claimed name.
		if strings.HasPrefix(got.From, sent.From+"@") {
			got.From = sent.From
		}
		if got != *sent {
			t.Errorf("%s: sent %.200v, and got %.200v", name, *sent, got)
		}
	}
}

func (s *suite) deliveredMeansStored(t *testing.T) { s.deliver(t, task("slow"), 200*time.Millisecond) }

func (s *suite) claimIsNoProof(t *testing.T) {
	record, receipt := s.deliver(t, task("who?"), 0)
	if _, proven := record.Sender.Proven(); proven {
		t.Errorf("the sender is %v", record.Sender)
	}
	if receipt.Label == nil || receipt.Label.String() != record.Sender.String() {
		t.Errorf("it was stored as %v, and the receipt says %v", record.Sender, receipt.Label)
	}
}

func (s *suite) repeat(t *testing.T) {
	if peer, err := s.Reach(receiver); err != nil || !peer.Dedupes {
		t.Errorf("Reach gives %+v, %v", peer, err)
	}
	receipt, err := s.send(t.Context(), task("again"), func(*store.Record) (bool, error) { return true, nil })
	if err != nil || receipt.Outcome != handoff.Delivered || receipt.Label != nil {
		t.Errorf("got %+v, %v", receipt, err)
	}
}

func failure(t *testing.T, err error) *transport.Error {
	t.Helper()
	failed, ok := errors.AsType[*transport.Error](err)
	if !ok {
		t.Fatalf("got %v, want a *transport.Error", err)
	}
	return failed
}

func (s *suite) failures(t *testing.T) {
	for _, refusal := range []*handoff.Refusal{{Reason: "never"}, {Reason: "not now", Temporary: true}} {
		_, err := s.send(t.Context(), task("refused"), func(*store.Record) (bool, error) { return false, refusal })
		if failed := failure(t, err); failed.Sent || failed.Permanent == refusal.Temporary {
			t.Errorf("%q gives %#v", refusal.Reason, failed)
		}
		expect.Error(t, err, refusal.Reason)
	}
	_, err := s.send(t.Context(), task("lost"), func(*store.Record) (bool, error) { return false, syscall.EIO })
	if failure(t, err).Permanent {
		t.Errorf("a failed write is final: %v", err)
	}
}

func (s *suite) unknownName(t *testing.T) {
	h := task("astray")
	h.To = "nobody"
	_, err := s.Send(t.Context(), h)
	if failed := failure(t, err); failed.Sent || failed.Permanent {
		t.Errorf("got %#v", failed)
	}
	expect.Error(t, err, "nobody")
}

func (s *suite) cutShort(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := s.send(ctx, task("unacked"), func(*store.Record) (bool, error) {
		cancel()
		<-t.Context().Done()
		return false, nil
	})
	if failed := failure(t, err); !failed.Sent || failed.Permanent {
		t.Errorf("got %#v", failed)
	}
}

func (s *suite) concurrent(t *testing.T) {
	var senders sync.WaitGroup
	for i := range 16 {
		senders.Go(func() {
			var arrived atomic.Int32
			h := task(fmt.Sprint("number ", i))
			_, err := s.send(t.Context(), h, func(r *store.Record) (bool, error) {
				if r.Text() == h.Document {
					arrived.Add(1)
				}
				return false, nil
			})
			if err != nil || arrived.Load() != 1 {
				t.Errorf("number %d arrived %d times: %v", i, arrived.Load(), err)
			}
		})
	}
	senders.Wait()
}
