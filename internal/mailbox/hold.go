package mailbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// A handler's command sends under the name of its daemon, so it can run "xfer reply" itself. That reply must not
// close the task before the work is saved and checked. So while such a handler runs, a closing reply is saved to a
// file and not sent. The handler then uses the saved reply as its command's answer.

const (
	holdLock  = "holding"    // locked while replies are held
	holdFile  = "held-reply" // the last reply that was held
	holdPatch = "held-patch" // the patch of that reply, if it was sent with --git
)

// A HeldReply is a closing reply that a handler's command has sent.
type HeldReply struct {
	Status            task.State
	Summary, Document string
	// Attachments is the encoded block of attachments.
	Attachments string
}

// HoldReplies holds back the closing replies to the task e, until release is called. release returns the last of
// those replies, or nil. If another handler is already holding replies to e, HoldReplies blocks until that handler
// is done or ctx ends.
func (m *Mailbox) HoldReplies(ctx context.Context, e *store.Entry) (release func() *HeldReply, err error) {
	path := m.ledger.TaskPath(ledger.KeyOf(&e.Record), holdFile)
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return nil, err
	}
	lock, err := durable.TryLock(filepath.Join(filepath.Dir(path), holdLock))
	for errors.Is(err, durable.ErrLocked) && retry.Sleep(ctx, 50*time.Millisecond) {
		lock, err = durable.TryLock(filepath.Join(filepath.Dir(path), holdLock))
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	patchPath := filepath.Join(filepath.Dir(path), holdPatch)
	if err := cmp.Or(durable.IgnoreMissing(os.Remove(path)), durable.IgnoreMissing(os.Remove(patchPath))); err != nil {
		lock.Remove()
		return nil, err
	}
	return func() (held *HeldReply) {
		defer lock.Remove()
		data, _ := os.ReadFile(path)
		_ = json.Unmarshal(data, &held) // Most commands send none.
		os.Remove(path)
		return held
	}, nil
}

// HeldPatch returns the patch of the last reply to e that was held, or "".
func (m *Mailbox) HeldPatch(e *store.Entry) string {
	block, _ := os.ReadFile(m.ledger.TaskPath(ledger.KeyOf(&e.Record), holdPatch)) // Most replies have none.
	return string(block)
}

// holds returns the status of msg if it is a reply that must be held, or else "".
func (m *Mailbox) holds(msg message) task.State {
	status := task.Done
	if msg.terms != nil {
		status = task.State(msg.terms.Status)
	}
	if m.daemon != nil || msg.replyTo == "" || !status.Closed() || status == task.Cancelled {
		return ""
	}
	if !durable.IsLocked(m.ledger.TaskPath(task.Key{ID: msg.replyTo, From: msg.To}, holdLock)) || msg.about.To != m.address() || !m.voice.proves() {
		return ""
	}
	return status
}

// hold validates a reply as a send would, and saves it to a file for the handler.
func (m *Mailbox) hold(msg message, status task.State) (Sent, error) {
	if msg.Git != "" {
		changes, err := m.takePatch(msg)
		if err != nil {
			return Sent{To: msg.To}, transport.Permanent(err)
		}
		msg.Patch = changes.String()
	}
	h, err := m.compose(msg)
	if err == nil && msg.Patch != "" {
		err = m.ledger.WriteFile(msg.about.Key, holdPatch, []byte(msg.Patch))
	}
	if err != nil {
		return Sent{To: msg.To}, err
	}
	data, _ := json.Marshal(HeldReply{status, h.Summary, handoff.Body(h.ID, h.Document), handoff.Split(h.ID, h.Document).Attachments})
	receipt := transport.Receipt{Outcome: handoff.Queued, Notes: []string{"the reply is held until the handler has ended, and goes out only if the handler and its check succeed"}}
	return Sent{ID: h.ID, To: msg.To, Receipt: receipt}, m.ledger.WriteFile(msg.about.Key, holdFile, data)
}
