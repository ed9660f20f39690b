package link

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

const (
	// maxRequests and maxLarge keep our requests well within the far end's limits, maxBusy and maxHeld.
	maxRequests = maxBusy / 4
	maxLarge    = maxHeld / 2
	// maxText and maxNotes limit how much text from the far end is shown to the user here.
	maxText  = 1000
	maxNotes = 4
)

// A head is the first line of a typeOpen frame.
type head struct {
	// Handoff has an empty Document. The document follows the head, and is Size bytes long.
	handoff.Handoff
	Size int `json:"size"`
	// Vouched is true if the sending end verified From. SenderKind is then the kind of holder that From has.
	Vouched    bool   `json:"vouched,omitempty"`
	SenderKind string `json:"sender_kind,omitempty"`
	IfRunning  bool   `json:"if_running,omitempty"`
	// YourTask is true if the Handoff is about a task that the receiving machine asked.
	YourTask bool `json:"your_task,omitempty"`
	// Clock is the sending machine's time, in Unix milliseconds.
	Clock int64 `json:"clock,omitempty"`
}

// An answer is the payload of typeAnswer.
type answer struct {
	Sender *handoff.Label `json:"sender,omitempty"`
	Notes  []string       `json:"notes,omitempty"`
	Names  []Name         `json:"names,omitempty"`

	// The remaining fields carry a [transport.Error].
	Error     string `json:"error,omitempty"`
	Sent      bool   `json:"sent,omitempty"`
	Permanent bool   `json:"permanent,omitempty"`
	Absent    bool   `json:"absent,omitempty"`
	Elsewhere bool   `json:"elsewhere,omitempty"`
}

// A request is something that we have asked of the far end.
type request struct {
	ctx    context.Context // also cancelled when the Session ends
	number uint32
	answer chan answer
	end    func()
}

// request waits until the limits allow another request with a document of size bytes, and then registers it.
// The caller must call the request's end function.
func (s *Session) request(ctx context.Context, size int) (*request, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(s.life, func() { cancel(context.Cause(s.life)) })
	// Small documents have a separate limit, so they never queue behind large ones.
	room, need := s.requests, int64(1)
	if size > chunkSize {
		room, need = s.large, int64(max(size, maxLarge/maxRequests))
	}
	if room.Acquire(ctx, need) != nil {
		unhook()
		cancel(nil)
		return nil, context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	r := &request{ctx: ctx, number: s.last, answer: make(chan answer, 1)}
	s.answers[r.number] = r.answer
	r.end = func() {
		s.mu.Lock()
		delete(s.answers, r.number)
		s.mu.Unlock()
		room.Release(need)
		unhook()
		cancel(nil)
	}
	return r, nil
}

func (r *request) wait() (answer, error) {
	select {
	case a := <-r.answer:
		return a, nil
	case <-r.ctx.Done():
		return answer{}, context.Cause(r.ctx)
	}
}

func (s *Session) answered(f frame) error {
	var a answer
	if err := decode(f.payload, &a); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiter, ok := s.answers[f.number]; ok {
		delete(s.answers, f.number)
		waiter <- a
	}
	return nil
}

func (s *Session) credited() {
	select {
	case <-s.chunks:
	default:
	}
}

// Transport sends over a Session.
type Transport struct {
	Session *Session
	// Sender is the label that this machine gave to the sender. The zero Label is unverified.
	Sender handoff.Label
	// IfRunning makes the send fail if the recipient is not running. Otherwise the far end stores the Handoff
	// for the recipient.
	IfRunning bool
	// TheirTask is true if the Handoff is about a task that the far machine asked.
	TheirTask bool
}

// Reach implements [transport.Transport]. It never fails, since only a send shows whether the name exists.
func (t *Transport) Reach(string) (transport.Peer, error) { return transport.Peer{Dedupes: true}, nil }

// Send implements [transport.Transport]. If the far end refuses h, the error wraps a [*handoff.Refusal].
func (t *Transport) Send(ctx context.Context, h *handoff.Handoff) (transport.Receipt, error) {
	s, first := t.Session, head{Handoff: *h, Size: len(h.Document), IfRunning: t.IfRunning, YourTask: t.TheirTask}
	if err := h.Check(); err != nil || len(h.To) > handoff.MaxName {
		return transport.Receipt{}, transport.Permanent(errors.Join(err, checkTarget(h.To)))
	}
	if handoff.FormatOf(h.ID, h.Document) > s.farFormat { // A reply carries work, so it waits for the upgrade.
		err := fmt.Errorf("the xfer-adapterd on %s is too old for what this carries; upgrade it, and restart its daemons and this link", s.end.Link)
		return transport.Receipt{}, &transport.Error{Permanent: !t.TheirTask, Elsewhere: t.TheirTask, Err: err}
	}
	if name, proven := t.Sender.Proven(); proven && name == h.From {
		first.Vouched, first.SenderKind = true, t.Sender.Kind
	}
	r, err := s.request(ctx, len(h.Document))
	if err != nil {
		return transport.Receipt{}, &transport.Error{Err: err}
	}
	defer r.end()
	first.Document, first.Clock = "", time.Now().UnixMilli()
	n := min(len(h.Document), chunkSize)
	s.put(frame{kind: typeOpen, number: r.number, payload: append(encode(first), h.Document[:n]...)})
	for rest := h.Document[n:]; rest != ""; rest = rest[n:] {
		select {
		case s.chunks <- struct{}{}:
			n = min(len(rest), chunkSize)
			s.put(frame{kind: typeChunk, number: r.number, payload: []byte(rest[:n])})
		case early := <-r.answer:
			return s.receipt(early)
		case <-r.ctx.Done():
			s.put(frame{kind: typeAbandon, number: r.number})
			return transport.Receipt{}, &transport.Error{Err: context.Cause(r.ctx)}
		}
	}
	a, err := r.wait()
	if err != nil {
		return transport.Receipt{}, &transport.Error{Sent: true, Err: err}
	}
	return s.receipt(a)
}

func checkTarget(name string) error {
	if len(name) > handoff.MaxName {
		return handoff.TooLarge("target's name", int64(len(name)), handoff.MaxName)
	}
	return nil
}

func (s *Session) receipt(a answer) (transport.Receipt, error) {
	afar := func(text string) string { return fmt.Sprintf("on %s: %s", s.end.Link, inert.Short(text, maxText)) }
	switch {
	case a.Error != "" && a.Sent:
		return transport.Receipt{}, &transport.Error{Sent: true, Err: errors.New(afar(a.Error))}
	case a.Error != "":
		return transport.Receipt{}, &transport.Error{Permanent: a.Permanent, Absent: a.Absent, Elsewhere: a.Elsewhere, Err: &handoff.Refusal{Reason: afar(a.Error), Temporary: !a.Permanent}}
	}
	receipt := transport.Receipt{Outcome: handoff.Delivered, Label: a.Sender}
	for _, note := range a.Notes[:min(len(a.Notes), maxNotes)] {
		receipt.Notes = append(receipt.Notes, afar(note))
	}
	return receipt, nil
}

// Names asks the far end which of its names this end may reach.
func (s *Session) Names(ctx context.Context) ([]Name, error) {
	r, err := s.request(ctx, 0)
	if err != nil {
		return nil, err
	}
	defer r.end()
	s.put(frame{kind: typeNames, number: r.number})
	a, err := r.wait()
	if a.Error != "" {
		_, err = s.receipt(a)
	}
	return a.Names, err
}
