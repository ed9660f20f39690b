package ledger

import (
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file counts what agents use, and says why a name that has used too much begins no task.

// A Spending is how many tokens a handler has used on one day.
type Spending struct {
	// Day is a date in local time.
	Day    string
	Tokens int64
}

// On returns the tokens that s has for the day of t.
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

// Spending returns what a handler of name has used on the last day on which it used anything.
func (l *Ledger) Spending(name, handler string) (s Spending, err error) {
	err = l.read(func(tx *tx) { s = tx.spending(name, handler) })
	return s, err
}

// AddUsage adds to what a handler of name has used today, and to the usage of e, if that is a task.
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

// takeUsage gives t the totals that a message from its receiver has, unless t has later ones.
// That is how an asker on another machine, and a rebuild, learn of them.
func (tx *tx) takeUsage(t *task.Task, u handoff.Usage) {
	if u.Tokens() > t.Usage.Tokens() || u.CostUSD > t.Usage.CostUSD {
		t.Usage = u
		tx.update(t)
	}
}

// SetDelay says why name begins no task before a time. An empty note ends that.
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
