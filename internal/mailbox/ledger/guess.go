package ledger

import (
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A guess pairs a reply that names no task with the task that it closes.
type guess struct {
	Reply  store.Pos `json:"reply"`
	Task   task.Key  `json:"task"`
	Quoted bool      `json:"quoted,omitempty"`
}

// namesTasks reports whether r's sender sets reply_to on its replies. pi-xfer's
// peers cannot.
func (l *Ledger) namesTasks(r *store.Record) bool {
	_, stamped := r.Terms()
	_, verified := r.Sender.Proven()
	switch {
	case stamped:
		return true
	case verified:
		return r.Sender.Kind != registry.KindPi
	case !r.Origin().Here():
		return r.Sender.Reason != handoff.Unsigned // only our Nodes sign
	}
	holder := l.Dir.Metadata(r.From)
	return holder.Can(registry.CanReplyTo) || holder.Name == "" // a daemon that has stopped leaves none
}

// guessReply lets e close one task, if its sender cannot say which.
func (l *Ledger) guessReply(name string, e *store.Entry, g *guess) error {
	if g == nil || g.Reply != e.Pos {
		if l.namesTasks(&e.Record) {
			return nil
		}
		var err error
		if g, err = l.choose(name, e); g == nil {
			return err
		}
		if err := l.saveCursor(name, e.Pos, &cursor{Guess: g}); err != nil {
			return err
		}
	}
	m := messageOf(&e.Record)
	m.Status, m.Guess = task.Done, !g.Quoted
	_, err := l.Add(g.Task, Said(m))
	return err
}

// choose returns the task whose id e quotes, else the oldest that a send is
// waiting for, else the oldest.
func (l *Ledger) choose(name string, e *store.Entry) (*guess, error) {
	tasks, err := l.Unfinished(handoff.Address{Name: name})
	awaited := func(t task.Task) bool { return t.Awaited && l.askerPresent(t.Key) }
	tasks = slices.DeleteFunc(tasks, func(t task.Task) bool {
		asked := t.CreatedAt.Truncate(time.Millisecond) // as a record's time is
		switch {
		case t.To != e.Origin() || !speaksForReceiver(t, &e.Record) || !t.State.Open() || t.Overdue(e.ReceivedAt.Time):
			return true
		case asked.After(e.ReceivedAt.Time) || t.State == task.Queued && !t.Sending && l.waitsInOutbox(t):
			return true
		}
		return (e.Kind == handoff.Task || t.Manner == task.Unlisted) && !awaited(t)
	})
	if len(tasks) == 0 {
		return nil, err
	}
	quoted := slices.IndexFunc(tasks, func(t task.Task) bool {
		return strings.Contains(e.Summary+"\n"+e.Text(), t.ID[max(0, len(t.ID)-ShortID):])
	})
	if quoted >= 0 {
		return &guess{Reply: e.Pos, Task: tasks[quoted].Key, Quoted: true}, nil
	}
	return &guess{Reply: e.Pos, Task: tasks[max(0, slices.IndexFunc(tasks, awaited))].Key}, nil
}
