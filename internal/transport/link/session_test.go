package link

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/transporttest"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// endWith returns an End called laptop that gives what arrives to deliver.
func endWith(deliver func(*handoff.Handoff, wire.LinkWord) (transport.Receipt, error)) End {
	return End{
		Allows: Settings{}.Allows,
		Link:   "laptop", Names: func() []Name { return []Name{{Name: "worker"}, {Name: "private"}} },
		Deliver: func(h *handoff.Handoff, word wire.LinkWord, _ bool) (transport.Receipt, error) {
			return deliver(h, word)
		},
	}
}

func admitAll(string) error { return nil }

// connect opens a link over the two sides of a stream, for as long as the test lasts.
func connect(t *testing.T, nearSide, farSide io.ReadWriteCloser, far End) (near, accepted *Session) {
	t.Helper()
	done := make(chan error)
	go func() {
		var err error
		accepted, err = Accept(t.Context(), farSide, far, admitAll)
		done <- err
	}()
	near, err := Open(t.Context(), nearSide, End{Link: "box", Allows: Settings{}.Allows}, "id")
	expect.OK(t, errors.Join(err, <-done))
	return near, accepted
}

func letter(document string) *handoff.Handoff {
	return &handoff.Handoff{ID: handoff.NewID(), From: "lead", To: "worker", Kind: handoff.Task, Summary: "Review", Document: document}
}

func TestSuite(t *testing.T) {
	transporttest.Run(t, func(t *testing.T, name string, accept transport.Accept) transport.Transport {
		a, b := net.Pipe()
		near, _ := connect(t, a, b, endWith(func(h *handoff.Handoff, word wire.LinkWord) (transport.Receipt, error) {
			if h.To != name {
				return transport.Receipt{}, &transport.Error{Absent: true, Err: errors.New(h.To + " is not here")}
			}
			record := store.RecordOf(h, store.Link)
			duplicate, err := accept(transport.Arrival{Record: record, Evidence: identity.Evidence{Claim: h.From, Link: true, FarClaim: "lead", Vouched: word.Vouched}})
			if refusal, ok := errors.AsType[*handoff.Refusal](err); ok {
				err = &transport.Error{Permanent: !refusal.Temporary, Err: err}
			}
			if duplicate {
				return transport.Receipt{}, err
			}
			return transport.Receipt{Label: &record.Sender}, err
		}))
		return &Transport{Session: near}
	})
}

// A network carries a megabyte a second one way, behind a buffer like ssh's, until it dies.
type network struct {
	net.Conn
	buffer chan []byte
	dead   atomic.Bool
}

func overNetwork(ctx context.Context, conn net.Conn) *network {
	n := &network{Conn: conn, buffer: make(chan []byte, (4<<20)/chunkSize)}
	go func() {
		for {
			select {
			case data := <-n.buffer:
				select {
				case <-time.After(time.Duration(len(data)) * time.Microsecond):
				case <-ctx.Done():
				}
				if !n.dead.Load() {
					_, _ = conn.Write(data)
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return n
}

func (n *network) Write(data []byte) (int, error) {
	n.buffer <- append([]byte(nil), data...)
	return len(data), nil
}

// Close does not reach the other side of a dead network.
func (n *network) Close() error {
	if n.dead.Load() {
		return n.SetDeadline(time.Now())
	}
	return n.Conn.Close()
}

func accepting(*handoff.Handoff, wire.LinkWord) (transport.Receipt, error) {
	return transport.Receipt{}, nil
}

// The clock in these two is synctest's, so they measure the protocol and not the machine.

func TestADeadLinkIsNoticedWithinAMinuteAndAnIdleOneStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := net.Pipe()
		there, back := overNetwork(t.Context(), a), overNetwork(t.Context(), b)
		near, far := connect(t, there, back, endWith(accepting))
		time.Sleep(time.Hour)
		_, err := (&Transport{Session: near}).Send(t.Context(), letter("after an idle hour"))
		expect.OK(t, err)

		there.dead.Store(true)
		back.dead.Store(true)
		died := time.Now()
		_, err = (&Transport{Session: near}).Send(t.Context(), letter("into the void"))
		if transport.OutcomeOf(err) != handoff.Unknown {
			t.Errorf("the send gives %v", err)
		}
		expect.Error(t, near.Wait(), "has said nothing")
		expect.Error(t, far.Wait(), "has said nothing")
		if took := time.Since(died); took > time.Minute {
			t.Errorf("it took %v", took)
		}
	})
}

func TestALargeDocumentDoesNotHoldUpASmallOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := net.Pipe()
		var largeArrived atomic.Int32
		large := strings.Repeat("x", handoff.MaxDocument)
		near, _ := connect(t, overNetwork(t.Context(), a), b, endWith(func(h *handoff.Handoff, _ wire.LinkWord) (transport.Receipt, error) {
			if h.Document == large {
				largeArrived.Add(1)
			}
			return transport.Receipt{}, nil
		}))
		sender, results := &Transport{Session: near}, make(chan error)
		abandoned, abandon := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{abandoned, t.Context(), t.Context()} {
			go func() {
				_, err := sender.Send(ctx, letter(large))
				results <- err
			}()
			time.Sleep(2 * time.Second)
		}
		began := time.Now()
		_, err := sender.Send(t.Context(), letter("cancel"))
		if took := time.Since(began); err != nil || took > time.Second || largeArrived.Load() > 0 {
			t.Errorf("it took %v, after %d large ones: %v", took, largeArrived.Load(), err)
		}
		abandon()
		if err := <-results; err == nil || transport.OutcomeOf(err) != handoff.NotDelivered {
			t.Errorf("the abandoned one gives %v", err)
		}
		if err := errors.Join(<-results, <-results); err != nil || largeArrived.Load() != 2 {
			t.Errorf("%d large ones arrived: %v", largeArrived.Load(), err)
		}
	})
}

func TestACancelDoesNotOvertakeATaskThatIsBeingStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := net.Pipe()
		stored := make(chan string, 2)
		near, _ := connect(t, a, b, endWith(func(h *handoff.Handoff, _ wire.LinkWord) (transport.Receipt, error) {
			if h.ReplyTo == "" {
				time.Sleep(2 * time.Second)
			}
			stored <- h.Document
			return transport.Receipt{}, nil
		}))
		sender, task, cancel := &Transport{Session: near}, letter("task"), letter("cancel")
		cancel.ReplyTo = task.ID
		ctx, stop := context.WithTimeout(t.Context(), time.Second)
		defer stop()
		_, _ = sender.Send(ctx, task)
		_, err := sender.Send(t.Context(), cancel)
		if first := <-stored; err != nil || first != "task" {
			t.Errorf("the %s came first: %v", first, err)
		}
	})
}
