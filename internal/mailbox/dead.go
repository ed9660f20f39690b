package mailbox

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Dead is a Handoff that one handler has given up on.
type Dead struct {
	Handler  string `json:"handler"`
	ID       string `json:"id"`
	Attempts int    `json:"attempts"`
	Summary  string `json:"summary"`

	Job store.Job `json:"-"`
	end int64     // of its line
}

// Dead returns what each handler has given up on, oldest first within each.
func (m *Mailbox) Dead() ([]Dead, error) {
	subscriptions, err := m.inbox.Subscriptions()
	if err != nil {
		return nil, err
	}
	var all []Dead
	for _, name := range slices.Sorted(maps.Keys(subscriptions)) {
		progress, err := m.inbox.Progress(name)
		if err != nil {
			return nil, err
		}
		for _, job := range progress.Dead {
			e, err := m.inbox.At(job.Pos)
			if err != nil {
				return nil, err
			}
			if e != nil {
				all = append(all, Dead{Handler: name, ID: e.ID, Attempts: int(job.Attempts), Summary: e.Summary, Job: job, end: e.End})
			}
		}
	}
	return all, nil
}

// Revive gives fresh attempts to the Handoffs with those ids that handler gave up on,
// and returns their number. No ids, or no handler, means all. If an id is not dead, nothing
// is revived. A running daemon must then be told, with [control.Refresh].
func (m *Mailbox) Revive(handler string, ids []string) (int, error) {
	dead, err := m.chooseDead(handler, ids)
	if err != nil {
		return 0, err
	}
	jobs := map[string][]store.Job{}
	for _, d := range dead {
		jobs[d.Handler] = append(jobs[d.Handler], d.Job)
	}
	return len(dead), m.inbox.Revive(jobs)
}

// Drop is like [Mailbox.Revive], but ends the handler's interest in each Handoff,
// which stays in the Inbox as it was.
func (m *Mailbox) Drop(handler string, ids []string) (count int, err error) {
	dead, err := m.chooseDead(handler, ids)
	if err != nil {
		return 0, err
	}
	journal := m.inbox.Journal()
	defer func() { err = errors.Join(err, journal.Close()) }()
	for i, d := range dead {
		mark := store.Mark{Offset: d.Job.Pos.Offset, End: d.end, Op: store.Skipped, Handler: d.Handler, Note: "dropped by handlers drop"}
		if err := journal.Add(d.Job.Pos.Segment, mark); err != nil {
			return i, err
		}
	}
	return len(dead), nil
}

func (m *Mailbox) chooseDead(handler string, ids []string) ([]Dead, error) {
	dead, err := m.Dead()
	if err != nil {
		return nil, err
	}
	dead = slices.DeleteFunc(dead, func(d Dead) bool { return handler != "" && d.Handler != handler })
	ids = slices.Clone(ids)
	for i, id := range ids {
		if found, _ := m.Find(id); len(found) > 0 { // id may be shortened
			ids[i] = found[0].ID
		}
		if !slices.ContainsFunc(dead, func(d Dead) bool { return d.ID == ids[i] }) {
			return nil, fmt.Errorf("no dead Handoff has the id %q; handlers list --dead shows them", id)
		}
	}
	return slices.DeleteFunc(dead, func(d Dead) bool { return len(ids) > 0 && !slices.Contains(ids, d.ID) }), nil
}
