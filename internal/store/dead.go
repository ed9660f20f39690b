package store

import (
	"errors"
	"maps"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// A DeadJob is a Handoff that one handler has given up on.
type DeadJob struct {
	Handler  string `json:"handler"`
	ID       string `json:"id"`
	Attempts int    `json:"attempts"`
	Summary  string `json:"summary"`

	From handoff.Address `json:"-"`

	pos Pos
	end int64
}

// DeadJobs returns the dead jobs of all current handlers, sorted by handler and then oldest first.
func (in *Inbox) DeadJobs() ([]DeadJob, error) {
	subscriptions, err := in.Subscriptions()
	if err != nil {
		return nil, err
	}
	var all []DeadJob
	for _, name := range slices.Sorted(maps.Keys(subscriptions)) {
		progress, err := in.Progress(name)
		if err != nil {
			return nil, err
		}
		for _, job := range progress.Dead {
			if e, err := in.At(job.Pos); err != nil {
				return nil, err
			} else if e != nil {
				all = append(all, DeadJob{Handler: name, ID: e.ID, Attempts: int(job.Attempts), Summary: e.Summary, From: e.Origin(), pos: e.Pos, end: e.End})
			}
		}
	}
	return all, nil
}

// Revive gives each job a fresh set of attempts. If a daemon is running, the caller must then notify it.
func (in *Inbox) Revive(jobs []DeadJob) error { return in.markDead(jobs, Revived, "") }

// Drop marks each job as skipped, so that its handler never runs it again. The Handoff stays in the Inbox
// unchanged.
func (in *Inbox) Drop(jobs []DeadJob) error {
	return in.markDead(jobs, Skipped, "dropped by handlers drop")
}

func (in *Inbox) markDead(jobs []DeadJob, op Op, note string) (err error) {
	journal := in.Journal()
	for _, job := range jobs {
		if err == nil {
			err = journal.Add(job.pos.Segment, Mark{Offset: job.pos.Offset, End: job.end, Op: op, Handler: job.Handler, Note: note})
		}
	}
	return errors.Join(err, journal.Close())
}
