package host

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/xferadapterd/xfer-adapterd/host/internal/dispatch"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/pool"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// This file is the daemon's part in tasks: storing them, keeping the ledger up to date,
// and taking them from pools.

// append stores a labelled Handoff in the Inbox. keepLedger updates the ledger afterwards.
func (d *Daemon) append(record *store.Record) (duplicate bool, err error) {
	if d.options.Once {
		duplicate, err = d.appendOnce(record)
	} else {
		duplicate, err = d.writer.Append(record)
	}
	// Plain mail from a verified sender, such as mail from pi, needs no immediate sync: the ledger gets the same
	// result whenever it reads the record. The next command that uses tasks does that sync, or else the next sweep.
	_, stamped := record.Terms()
	_, verified := record.Sender.Proven()
	plain := verified && !stamped && record.ReplyTo == ""
	if err == nil && !plain && d.ledger.Concerns(record) {
		retry.Nudge(d.syncNow)
	}
	return duplicate, err
}

func (d *Daemon) appendOnce(record *store.Record) (duplicate bool, err error) {
	d.once.Lock()
	defer d.once.Unlock()
	select {
	case <-d.stored:
		return false, local.ErrStopping
	default:
	}
	if duplicate, err = d.writer.Append(record); err == nil && !duplicate {
		close(d.stored)
	}
	return duplicate, err
}

// keepLedger runs [ledger.Ledger.Sync] when the daemon starts, after the daemon has stored mail about a
// task, and when one of its tasks is due to expire. The daemon has to do this because an idle agent runs
// no command that would sync.
func (d *Daemon) keepLedger(ctx context.Context) {
	pause, logged := retry.Backoff{First: 100 * time.Millisecond, Last: 10 * time.Second}, ""
	for started := false; ctx.Err() == nil; {
		began := time.Now()
		var err error
		if started {
			err = d.ledger.Sync(d.name)
		} else if err = d.noteRun(time.Time{}); err == nil {
			started, err = true, d.ledger.SyncParty(d.name)
		}
		due, dueErr := d.ledger.NextDue(d.name, began)
		if err = cmp.Or(err, dueErr); err == nil {
			pause.Reset()
		} else if due = time.Now().Add(pause.Next()); err.Error() != logged {
			logged = err.Error()
			d.log.Warn("the tasks cannot be brought up to date; messages are still stored", "error", inert.Line(logged))
		}
		var alarm <-chan time.Time
		if !due.IsZero() {
			alarm = time.After(time.Until(due))
		}
		select {
		case <-ctx.Done():
		case <-alarm:
		case <-d.syncNow:
		}
	}
}

// noteRun records this run of the daemon, for the log command. stopped is zero while the daemon is running.
func (d *Daemon) noteRun(stopped time.Time) error {
	d.dir.NoteUse(d.name)
	return d.ledger.NoteRun(d.name, ledger.Run{Started: d.startedAt, Stopped: stopped})
}

// spare implements [store.WriterOptions].Spare: it returns the Inbox segments that retention must keep. It also
// cleans up the ledger, so that both clean-ups share one schedule.
func (d *Daemon) spare() ([]int, error) {
	_ = d.ledger.CleanUp(d.name) // If this fails, the next clean-up catches up.
	return d.ledger.SegmentsToKeep(d.name)
}

func (d *Daemon) newMember() *pool.Member {
	return &pool.Member{Ledger: d.ledger, Name: d.name, Append: d.append, Excludes: d.excludes, Ready: d.ready, Changed: d.regrouped, Full: d.stored, Log: d.log}
}

// regroup makes the daemon check again which groups it is in, and which tasks it would take.
func (d *Daemon) regroup() { retry.Nudge(d.regrouped) }

// forAgent reports whether an agent, and not only handlers, may do the name's tasks.
func (d *Daemon) forAgent() bool {
	return d.options.Agent || activity.Of(d.dir, d.name) != activity.Unknown
}

func (d *Daemon) excludes(r *store.Record) string {
	switch {
	case !d.mailbox.Wakes(r):
		return fmt.Sprintf("it is hop %d, past max_hops", r.Hops)
	case d.forAgent() || !dispatch.Answers(d.dispatcher.Handlers()):
		return ""
	}
	return cmp.Or(d.dispatcher.Unhandled(r), d.dispatcher.OverBudget())
}

func (d *Daemon) ready() error {
	if d.forAgent() && !d.dispatcher.Draining() {
		return nil
	}
	return d.dispatcher.Ready()
}
