package upgrade

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
)

// An event is one line of a task's log in version 2.
type event struct {
	task.Key
	At      time.Time `json:"at"`
	Op      string    `json:"op"`
	Request *struct {
		To        handoff.Address `json:"to"`
		Manner    task.Verb       `json:"manner"`
		Summary   string          `json:"summary"`
		Parent    string          `json:"parent"`
		Thread    string          `json:"thread"`
		Deadline  time.Time       `json:"deadline"`
		Content   string          `json:"content"`
		AnySender bool            `json:"any_sender"`
		Group     string          `json:"group"`
		Lease     time.Duration   `json:"lease_ns"`
	} `json:"request"`
	State   task.State     `json:"state"`
	Note    string         `json:"note"`
	Message *task.Message  `json:"message"`
	By      *handoff.Label `json:"by"`
	Forced  bool           `json:"forced"`
	Member  string         `json:"member"`
}

// An oldTask is a task and its history, as far as its log has been read.
type oldTask struct {
	task.Task
	steps []ledger.Step
	// original is the task that a handler forwarded as this one.
	original task.Key
}

// readLogs replays every task's log. A log has only the events that changed its task, so the events need no
// validation. A line that a crash left incomplete is skipped, as it was in version 2.
func (r *reader) readLogs() {
	for _, folder := range r.folders {
		for _, path := range r.list(folder, "log") {
			for line := range bytes.Lines(r.read(path)) {
				if e := new(event); json.Unmarshal(line, e) == nil {
					r.replay(e)
				}
			}
		}
	}
}

func (r *reader) replay(e *event) {
	t := r.tasks[e.Key]
	if q := e.Request; t == nil && q != nil && q.Manner != task.Await {
		t = &oldTask{Task: task.Task{Key: e.Key, State: task.Queued, CreatedAt: e.At, UpdatedAt: e.At, Request: task.Request{
			To: q.To, Verb: q.Manner, Summary: q.Summary, Parent: q.Parent, Thread: q.Thread, Deadline: q.Deadline,
			Content: q.Content, AnySender: q.AnySender, Group: q.Group, Lease: q.Lease,
		}}}
		r.tasks[e.Key] = t
		t.step(ledger.Step{At: e.At, Message: &task.Message{ID: t.ID, From: t.From, To: t.To, Kind: handoff.Task, Summary: t.Summary, At: e.At}})
		return
	}
	if t == nil || e.Op == "dropped" {
		delete(r.tasks, e.Key)
		return
	}
	if t.Overdue(e.At) {
		t.become(task.Expired, "its deadline passed", ledger.Step{At: t.Deadline})
	}
	switch step := (ledger.Step{At: e.At}); e.Op {
	case "moved":
		arrives := e.State == task.Delivered && t.State == task.Queued
		if arrives {
			step = r.arrival(t, step)
		}
		takes, held := e.State == task.Taken && !t.State.Begun(), e.State == task.Queued && t.State == task.Queued
		if t.State.Open() && (arrives || takes || held || e.State.Closed()) {
			t.become(e.State, e.Note, step)
			t.UpdatedAt = e.At
		}
	case "said":
		r.replayMessage(t, e.Message)
	case "cancelled":
		why := "its asker withdrew it"
		if e.Forced {
			why = fmt.Sprintf("%q cancelled it with --force", e.By.Name)
		}
		if t.State.Open() || (t.State != task.Cancelled && !t.From.Here() && !e.Forced) {
			t.become(task.Cancelled, cmp.Or(e.Note, why), step)
			t.CancelledBy = e.By
		}
	case "noted":
		t.Note = e.Note
	case "finished", "recalled":
		t.Unannounced = e.Op == "recalled" && t.Closed()
	default:
		r.replayLease(t, e)
	}
}

func (r *reader) replayMessage(t *oldTask, m *task.Message) {
	if stored, ok := r.records[recordKey{m.To, m.ID, m.From, 0}]; ok {
		m.Place, m.At, t.Unapplied = stored.place, stored.at, t.Unapplied || (stored.hasPatch && m.From == t.To && m.To == t.From)
	}
	step, note := ledger.Step{At: m.At, Message: m}, m.Summary
	if m.Guess {
		note = "a guess, since the reply names no task: " + note
	}
	switch replies := t.State.Open() && m.Status != "" && (t.Group == "" || m.From == t.To); {
	case replies && t.Group != "" && m.Status == task.Declined:
		r.loseLease(t, task.LostLease{Why: "declined: " + m.Summary, Declined: true, Reply: m}, step)
	case replies:
		if t.become(m.Status, note, step); m.Status != task.Working {
			t.Answer = m
		}
	case t.State == task.NeedsInput && m.From == t.From && m.To == t.To && !m.At.Before(t.Answer.At):
		t.become(task.Working, "", step)
	default:
		t.step(step)
	}
}

func (r *reader) replayLease(t *oldTask, e *event) {
	switch {
	case e.Op == "leased" && t.Waits():
		t.To, t.Turn = handoff.Address{Name: e.Member}, len(t.Lost)+1
	case !t.Leased():
	case e.Op == "absent":
		t.DownSince = e.At
	case e.Op == "present":
		t.DownSince = time.Time{}
	case e.Op == "lapsed":
		r.loseLease(t, task.LostLease{Why: fmt.Sprintf("was down for %v", t.Lease)}, ledger.Step{At: e.At})
	case e.Op == "refused":
		r.loseLease(t, task.LostLease{Why: e.Note, Declined: true}, ledger.Step{At: e.At})
	}
}

func (r *reader) loseLease(t *oldTask, lost task.LostLease, step ledger.Step) {
	lost.Member, lost.Place, lost.Begun = t.To.Name, r.arrival(t, step).Place, t.Begun
	t.Lost, t.To, t.Turn, t.Begun, t.DownSince = append(t.Lost, lost), handoff.Address{Name: t.Group, Group: true}, 0, false, time.Time{}
	if t.become(task.Queued, t.Losses(), step); len(t.Lost) >= task.MaxTurns {
		t.become(task.Failed, fmt.Sprintf("it has gone to a member %d times: %s", task.MaxTurns, t.Losses()), ledger.Step{At: step.At})
	}
	t.Unannounced = true
}

func (t *oldTask) become(state task.State, note string, step ledger.Step) {
	t.State, t.Note, t.Answer, t.Begun, t.Unannounced, t.UpdatedAt = state, note, nil, t.Begun || state.Begun(), t.Unannounced || state.Closed(), step.At
	step.News = true
	t.step(step)
}

func (t *oldTask) step(s ledger.Step) {
	s.State, s.To, s.Note = t.State, t.To, t.Note
	t.steps = append(t.steps, s)
}

// readKeys sets the OnceKey of each task. In version 2 a key is a file, whose name is the hash and whose
// content is the task's id.
func (r *reader) readKeys() {
	keys := map[string]string{}
	for _, folder := range r.folders {
		for _, path := range r.list(folder, "keys") {
			keys[string(r.read(path))] = filepath.Base(path)
		}
	}
	for _, t := range r.tasks {
		neverArrived := t.State == task.Failed && !slices.ContainsFunc(t.steps, func(s ledger.Step) bool { return s.State.Open() && s.State != task.Queued })
		if t.From.Here() && !neverArrived {
			t.OnceKey = keys[t.ID]
			delete(keys, t.ID)
		}
	}
}

// readForwards links each task that name forwarded to its original. Version 2 kept the handler's name only inside
// the hash that names a folder, so readForwards tries every handler that the Inbox has ever had.
func (r *reader) readForwards(name string) {
	var handlers map[string]json.RawMessage
	_ = json.Unmarshal(r.read(r.Dir.Inbox(name)+".d", "handlers.json"), &handlers) // Most names have none.
	for _, t := range r.tasks {
		for handler := range handlers {
			var forward struct{ Task task.Key }
			if t.From == (handoff.Address{Name: name}) && json.Unmarshal(r.read(r.Dir.State(name, forwardsFolder, hash(16, handler, t.ID), t.ID)), &forward) == nil {
				t.original, t.ForwardedBy = forward.Task, handler
			}
		}
	}
}

// addTasks adds the tasks in the order in which they were asked, and then their events in
// the order in which they happened.
func (r *reader) addTasks() {
	type entry struct {
		task  *oldTask
		step  ledger.Step
		order time.Time
	}
	var entries []entry
	tasks := slices.SortedFunc(maps.Values(r.tasks), func(a, b *oldTask) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	for _, t := range tasks {
		r.complete(t)
		r.b.AddTask(&t.Task)
		var order time.Time // order never decreases, so a task's events stay in order even if the clock went back.
		for _, step := range t.steps {
			order = slices.MaxFunc([]time.Time{order, step.At}, time.Time.Compare)
			entries = append(entries, entry{t, step, order})
			r.addCopy(t, step.Message)
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.order.Compare(b.order) })
	for _, e := range entries {
		r.b.AddStep(&e.task.Task, e.step)
	}
	for _, t := range tasks {
		r.b.Finish(&t.Task)
	}
}

// complete fills in the fields that version 2 did not store, but computed each time it read a task.
func (r *reader) complete(t *oldTask) {
	arrival := r.arrival(t, ledger.Step{At: t.UpdatedAt})
	t.Place, t.Peer = arrival.Place, r.peer(cmp.Or(t.From.Route, t.To.Route))
	switch missing := t.Place == (task.Place{}); {
	case t.State == task.Queued && !missing:
		t.become(task.Delivered, "", arrival)
	case t.State == task.Queued: // The first Sync learns the task's real state from the held mail.
		t.Sending = t.Turn == 0 && len(t.Lost) == 0
	case t.State == task.Delivered && missing && t.To.Here() && r.Dir.Known(t.To.Name) && !r.Dir.Metadata(t.To.Name).Foreign():
		t.become(task.Failed, fmt.Sprintf("it is no longer in the Inbox of %q", t.To.Name), arrival)
	}
	t.TellPeer = t.Unannounced && t.Peer != "" && t.Withdrawn() && t.State != task.Cancelled
	if original := r.tasks[t.original]; original != nil {
		t.ForwardOf = original.Number
	}
}

// addCopy imports the document of a message that went to no Inbox in this directory.
func (r *reader) addCopy(t *oldTask, m *task.Message) {
	for _, folder := range r.folders {
		if m == nil || !m.From.Here() {
			return
		}
		if document := r.read(folder, "sent", hash(12, m.ID, m.From.String())); document != nil {
			h := handoff.Handoff{ID: m.ID, From: m.From.Name, To: m.To.Name, Kind: m.Kind, Summary: m.Summary, Document: string(document)}
			mail := ledger.Mail{Handoff: h, Route: m.To.Route, Task: t.Key, QueuedAt: m.At, Peer: t.Peer}
			if m.To.Group {
				mail.Queue = ledger.PoolQueue(m.To.Name)
			}
			r.fail(r.b.Files().SaveCopy(mail))
		}
	}
}
