package ledger

import (
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file keeps a handler's place in the conversation of a task.
//
// Each correction or answer adds one to the task's Said, and the handler sets Heard. It
// may close the task only from the stage Closing, which it reaches only if the two are
// equal. So a correction is either counted in time to be read, or finds the task Closing,
// and then its sender is told.

// NoteRounds records how far the handler of the task e has come, and returns the task. It
// does not set the stage Closing if the asker has said more than the handler has heard.
func (l *Ledger) NoteRounds(e *store.Entry, r task.Rounds) (task.Task, error) {
	return l.changeCopy(e, func(tx *tx, t *task.Task) {
		if r.Stage == task.Closing && t.Said > r.Heard {
			r.Stage = ""
		}
		t.Rounds = r
		tx.update(t)
		if r.Stage == task.Asking {
			tx.topics[Pool(t.Group)] = true // Its member is free now.
		}
	})
}

// StopReading sets the stage Closing for a task that its handler has given up, and returns the task.
func (l *Ledger) StopReading(e *store.Entry) (task.Task, error) {
	return l.changeCopy(e, func(tx *tx, t *task.Task) {
		t.Stage = task.Closing
		tx.update(t)
	})
}

// UpdateOf returns the message id if it is an update for t, and otherwise the zero Message.
// heard says whether t's handler has had it.
func (l *Ledger) UpdateOf(t task.Task, id string) (update task.Message, heard bool, err error) {
	messages, err := l.Messages(t, false)
	for i, m := range slices.DeleteFunc(messages, func(m task.Message) bool { return m.Update == "" }) {
		if m.ID == id {
			return m, i < t.Heard, nil
		}
	}
	return update, false, err
}

// StillAsking returns the tasks for which a handler of name waits for an answer, and
// to which nothing has come.
//
// An asker may also answer with a follow-up task. The wait then lasts until that has ended.
func (l *Ledger) StillAsking(name string) (keys map[task.Key]bool, err error) {
	keys = map[task.Key]bool{}
	err = l.read(func(tx *tx) {
		for _, t := range tx.tasks(`WHERE open AND stage = 'asking' AND receiver = ? AND said <= heard`, handoff.Address{Name: name}) {
			keys[t.Key] = !tx.answeringTask(&t).Closed()
		}
	})
	return keys, err
}

// AnsweringTask returns the follow-up with which t's asker answered its question, or the zero Task.
func (l *Ledger) AnsweringTask(t task.Task) (answer task.Task, err error) {
	err = l.read(func(tx *tx) { answer = *tx.answeringTask(&t) })
	return answer, err
}

func (tx *tx) answeringTask(t *task.Task) *task.Task {
	if t.State == task.NeedsInput {
		return new(task.Task)
	}
	for _, m := range tx.messages(`WHERE task = ?1 AND n > (SELECT max(n) FROM events WHERE task = ?1 AND state = 'needs-input') AND message IS NOT NULL ORDER BY n LIMIT 1`, t.Number) {
		if m.Kind == handoff.Task {
			return tx.task(task.Key{ID: m.ID, From: m.From})
		}
	}
	return new(task.Task)
}
