package ledger

import (
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file records a handler's progress through the conversation of a task.
//
// Each correction or answer adds one to the task's Said, and the handler sets Heard to the number that it has read.
// The handler may close the task only in the stage Closing, and it can enter that stage only if Heard equals Said.
// So a correction either arrives in time for the handler to read it, or finds the task in the stage Closing. In the
// second case, the correction's sender is told that it came too late.

// NoteRounds records the progress of the handler of the task in the record e, and returns the task. It does
// not set the stage Closing if the asker has sent updates that the handler has not read, so the caller must
// check the Stage of the result.
func (l *Ledger) NoteRounds(e *store.Entry, r task.Rounds) (task.Task, error) {
	return l.changeCopy(e, func(tx *tx, t *task.Task) {
		if r.Stage == task.Closing && t.Said > r.Heard {
			r.Stage = ""
		}
		t.Rounds = r
		tx.update(t)
		if r.Stage == task.Asking {
			tx.topics[Pool(t.Group)] = true // The task's member is free while it waits for the answer.
		}
	})
}

// StopReading sets the stage Closing even if there are unread updates, and returns the task. It is for a task that
// its handler has stopped trying to do.
func (l *Ledger) StopReading(e *store.Entry) (task.Task, error) {
	return l.changeCopy(e, func(tx *tx, t *task.Task) {
		t.Stage = task.Closing
		tx.update(t)
	})
}

// UpdateOf returns the message with the given id if it is an update for t, and otherwise the zero Message. heard is
// true if t's handler has been given that update.
func (l *Ledger) UpdateOf(t task.Task, id string) (update task.Message, heard bool, err error) {
	messages, err := l.Messages(t, false)
	for i, m := range slices.DeleteFunc(messages, func(m task.Message) bool { return m.Update == "" }) {
		if m.ID == id {
			return m, i < t.Heard, nil
		}
	}
	return update, false, err
}

// StillAsking returns the tasks for which a handler of name has asked a question and is still waiting for the
// answer. Only the keys whose value is true count.
//
// An asker may also answer with a follow-up task. The handler then keeps waiting until the follow-up has ended.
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
