package ledger

import (
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file counts the tokens that agents use. It also records why a name that is over its
// limit is not beginning tasks.

// A Spending is how many tokens a handler has used on one day.
type Spending struct {
	// Day is a date in local time.
	Day    string
	Tokens int64
}

// On returns s.Tokens if s is for the day of t, and otherwise 0.
func (s Spending) On(t time.Time) int64 {
	if s.Day != t.Format(time.DateOnly) {
		return 0
	}
	return s.Tokens
}

func (tx *tx) spending(name, handler string) (s Spending) {
	for r := range tx.query(`SELECT day, tokens FROM spending WHERE name = ? AND handler = ?`, name, handler) {
		s = Spending{r.text(), r.int()}
	}
	return s
}

// Spending returns the tokens that a handler of name used on its most recent day of use.
func (l *Ledger) Spending(name, handler string) (s Spending, err error) {
	err = l.read(func(tx *tx) { s = tx.spending(name, handler) })
	return s, err
}

// AddUsage adds u to today's total for a handler of name, and returns the new total. If the record e is a task, it
// also adds u to that task's usage.
func (l *Ledger) AddUsage(name, handler string, e *store.Entry, u handoff.Usage) (s Spending, err error) {
	err = l.write(func(tx *tx) {
		s = Spending{tx.now.Format(time.DateOnly), tx.spending(name, handler).On(tx.now) + u.Tokens()}
		tx.exec(`REPLACE INTO spending VALUES (?, ?, ?, ?)`, name, handler, s.Day, s.Tokens)
		if t := tx.task(KeyOf(&e.Record)); t.Exists() && IsTask(&e.Record) {
			t.Usage = t.Usage.Plus(u)
			tx.update(t)
		}
	})
	return s, err
}

// takeUsage sets t's usage to the totals u from a message of its receiver, unless t already has later totals. That
// is how an asker on another machine, and a rebuild, learn the usage.
func (tx *tx) takeUsage(t *task.Task, u handoff.Usage) {
	if u.Tokens() > t.Usage.Tokens() || u.CostUSD > t.Usage.CostUSD {
		t.Usage = u
		tx.update(t)
	}
}

// SetDelay records that name will begin no task before until. note gives the reason, and is shown on the tasks that
// wait for name. An empty note removes the delay.
func (l *Ledger) SetDelay(name, note string, until time.Time) error {
	receiver, exists := handoff.Address{Name: name}, false
	err := l.read(func(tx *tx) { exists = tx.number(`SELECT count(*) FROM delays WHERE receiver = ?`, receiver) > 0 })
	if err != nil || (note == "" && !exists) {
		return err
	}
	return l.write(func(tx *tx) {
		if tx.exec(`DELETE FROM delays WHERE receiver = ?`, receiver); note != "" {
			tx.exec(`INSERT INTO delays VALUES (?, ?, ?)`, receiver, note, until)
		}
	})
}
