package upgrade

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

type recordKey struct {
	to   handoff.Address
	id   string
	from handoff.Address
	turn int
}

// A record is what the import needs to know about a Handoff in an Inbox.
type record struct {
	place    task.Place
	at       time.Time
	hasPatch bool
}

// readInbox indexes the records of name's Inbox, and imports name's cursor and saved patches.
func (r *reader) readInbox(name string) {
	patches := r.list(r.Dir.State(name, patchesFolder))
	end, err := store.Open(r.Dir.Inbox(name)).Walk(store.Pos{}, func(e *store.Entry) error {
		key, terms := recordKey{handoff.Address{Name: name}, e.ID, e.Origin(), e.Turn}, handoff.Terms{}
		_, verified := e.Sender.Proven()
		if _, known := r.records[key]; e.To == name && (verified || !known) && (e.Kind == handoff.Task || e.ReplyTo != "") {
			terms, _ = e.Terms()
			r.records[key] = record{task.Place(e.Pos), e.ReceivedAt.Time, terms.PatchSize > 0}
		}
		for _, kind := range []string{"start", "reply"} {
			if len(patches) == 0 || e.Kind != handoff.Task {
				break
			}
			if saved := r.read(r.Dir.State(name, patchesFolder, hash(16, e.ID, key.from.Name, string(key.from.Route))+"."+kind)); saved != nil {
				r.fail(r.b.Files().WriteFile(ledger.KeyOf(&e.Record), kind, saved))
			}
		}
		return nil
	})
	r.fail(err)
	var cursor struct {
		Read    store.Cursor
		Backlog bool
	}
	switch {
	case json.Unmarshal(r.read(r.Dir.State(name, cursorFile)), &cursor) != nil:
		r.b.SetCursor(name, ledger.Cursor{OldBefore: end})
	case cursor.Backlog:
		r.b.SetCursor(name, ledger.Cursor{OldBefore: cursor.Read.Pos})
	default:
		r.b.SetCursor(name, ledger.Cursor{Read: cursor.Read})
	}
}

// arrival returns step with the place and arrival time of t's current copy, if that copy is in an Inbox.
func (r *reader) arrival(t *oldTask, step ledger.Step) ledger.Step {
	if stored, ok := r.records[recordKey{t.To, t.ID, t.From, t.Turn}]; ok {
		step.Place, step.At = stored.place, stored.at
	}
	return step
}

// peer returns the id of the link on a route, or "".
func (r *reader) peer(route handoff.Route) string {
	var settings struct{ ID string }
	if r.Dir.IsLink(string(route)) {
		_ = json.Unmarshal(r.read(r.Dir.Link(string(route), registry.LinkSettings)), &settings) // Without an id, its mail is for any machine.
	}
	return settings.ID
}

// An item is the content of one file in an old outbox.
type item struct {
	Handoff   handoff.Handoff  `json:"handoff"`
	Mesh      bool             `json:"mesh"`
	Link      string           `json:"link"`
	Sender    handoff.Label    `json:"sender"`
	QueuedAt  time.Time        `json:"queued_at"`
	Until     time.Time        `json:"until"`
	Once      bool             `json:"once"`
	IfRunning bool             `json:"if_running"`
	State     ledger.HeldState `json:"state"`
	Doubt     bool             `json:"doubt"`
	LastError string           `json:"last_error"`
	EndedAt   time.Time        `json:"ended_at"`
}

func (r *reader) addOutbox(q ledger.Queue, folder string) {
	// Each file is read twice, because a whole outbox may not fit in memory.
	paths, queuedAt := map[string]string{}, map[string]time.Time{}
	for _, path := range append(r.list(folder), r.list(folder, "ended")...) { // An item that is in both folders has ended.
		var it item
		if filepath.Ext(path) != ".json" {
			continue
		}
		if data := r.read(path); json.Unmarshal(data, &it) != nil || it.State == "" {
			r.fail(r.FS.WriteFile(r.Dir.Ledger("unreadable-"+filepath.Base(path)), data, 0o600))
			continue
		}
		paths[it.Handoff.ID], queuedAt[it.Handoff.ID] = path, it.QueuedAt
	}
	for _, id := range slices.SortedFunc(maps.Keys(paths), func(a, b string) int { return queuedAt[a].Compare(queuedAt[b]) }) {
		var it item
		r.fail(json.Unmarshal(r.read(paths[id]), &it))
		mail := ledger.Mail{
			Handoff: it.Handoff, Route: handoff.Route(it.Link), Label: it.Sender, Queue: q, QueuedAt: it.QueuedAt, Until: it.Until,
			Peer: r.peer(handoff.Route(it.Link)), Once: it.Once, IfRunning: it.IfRunning,
		}
		if it.Mesh {
			mail.Route = handoff.Mesh
		}
		sender := handoff.Address{Name: mail.From}
		for _, key := range []task.Key{{ID: mail.ReplyTo, From: sender}, {ID: mail.ReplyTo, From: mail.Recipient()}, {ID: mail.ID, From: sender}} {
			if r.tasks[key] != nil {
				mail.Task = key
			}
		}
		r.b.AddMail(mail, ledger.Attempt{State: it.State, Doubt: it.Doubt, Error: it.LastError}, it.EndedAt)
	}
}

// addPools imports each open task in a group's queue as held mail. In version 2 that queue is an Inbox.
func (r *reader) addPools() {
	groups, _ := r.Dir.Groups() // The tasks of a group that cannot be read fail at the first Sync.
	for _, g := range groups {
		_, err := store.Open(r.queue(g.Name)).List(store.Query{}, func(e *store.Entry) error {
			if t := r.tasks[ledger.KeyOf(&e.Record)]; t != nil && t.State.Open() {
				mail := ledger.Mail{Handoff: e.Handoff(), Label: e.Sender, Task: t.Key, Queue: ledger.PoolQueue(g.Name), QueuedAt: e.ReceivedAt.Time}
				r.b.AddMail(mail, ledger.Attempt{State: ledger.Waiting}, time.Time{})
			}
			return nil
		})
		r.fail(err)
	}
}

func (r *reader) addRuns(name string) {
	var runs []struct {
		StartedAt int64 `json:"started_at"`
		StoppedAt int64 `json:"stopped_at"`
	}
	_ = json.Unmarshal(r.read(r.Dir.State(name, runsFile)), &runs) // If the file is damaged, only history is lost.
	for _, old := range runs {
		run := ledger.Run{Started: time.UnixMilli(old.StartedAt)}
		if old.StoppedAt != 0 {
			run.Stopped = time.UnixMilli(old.StoppedAt)
		}
		r.b.AddRun(name, run)
	}
}
