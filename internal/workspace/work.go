package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/patch"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// TaskTrailer is the trailer with which a landed commit names each of its tasks.
const TaskTrailer = "Task"

// Work is what the workers of a thread have sent to its asker. Each task's last patch has
// the changes for that task, so the thread's change is all of those, in order.
type Work struct {
	// Tasks are the thread's tasks, in order.
	Tasks  []task.Task
	w      Workspace
	pieces []piece
	// withEarlier is true if pieces also has the work of the threads' prerequisites.
	withEarlier bool
}

// A piece is the work for one task.
type piece struct {
	task task.Task
	// replies are those that have a patch, oldest first. last is the patch of the last one.
	replies []*store.Entry
	last    *handoff.Patch
	// carried is the earlier work as the task was given it, if that had conflicts. The
	// reply settles those, so carried takes the place of the pieces that it was made from.
	carried savedPatch
	// inherited is true if the piece is from another thread, on which this one builds.
	inherited bool
}

func (p piece) reply() *store.Entry { return p.replies[len(p.replies)-1] }

// id names the piece in a carriedFile, which has these ids where other files have a root.
func (p piece) id() string { return handoff.HashDocument(p.reply().ID) }

// WorkOf returns the work of t's thread. It leaves out the tasks that go another way, such
// as one that the worker has asked.
func (w Workspace) WorkOf(t task.Task) (*Work, error) {
	tasks, err := w.Ledger.ThreadTasks(t)
	if err != nil {
		return nil, err
	}
	// A retry belongs with the task that it repeats, whoever has asked it, and of whom.
	first := map[int64]task.Task{}
	for _, other := range tasks {
		if !first[other.Number].Exists() {
			first[other.Number] = other
		}
		if other.RetriedAs != 0 {
			first[other.RetriedAs] = first[other.Number]
		}
	}
	work, own := &Work{w: w}, first[t.Number]
	for _, other := range tasks {
		// The owner may have followed up the task of an agent.
		sameReceiver := other.To == t.To || first[other.Number].To == own.To
		if first[other.Number].From == own.From || (other.From.Here() && sameReceiver && other.ForwardOf == 0) {
			work.Tasks = append(work.Tasks, other)
		}
	}
	var carried savedPatch // It passes to the next task if its own has no reply.
	for _, other := range work.Tasks {
		p, err := work.pieceOf(other)
		if err != nil {
			return nil, err
		}
		if carried = cmp.Or(w.load(other.Key, carriedFile), carried); p.last != nil {
			p.carried, carried = carried, savedPatch{}
			work.pieces = append(work.pieces, p)
		}
	}
	return work, nil
}

// handedOver reports whether one of t's retries, up to a Number, went to another receiver,
// which lacks t's saved work.
func (k *Work) handedOver(t task.Task, upTo int64) bool {
	hadIt := func(l task.LostLease) bool { return l.Begun && l.Member == t.To.Name }
	next := t.RetriedAs
	for _, retry := range k.Tasks {
		if retry.Number != next || next > upTo {
			continue
		}
		if next = retry.RetriedAs; retry.To != t.To && !slices.ContainsFunc(retry.Lost, hadIt) {
			return true
		}
	}
	return false
}

func (k *Work) pieceOf(t task.Task) (p piece, err error) {
	l := k.w.Ledger
	messages, err := l.Messages(t, false)
	if err != nil {
		return p, err
	}
	p.task = t
	for _, m := range messages {
		// Work that came too late for a hand-over has been done again since.
		if m.From != t.To || m.To != t.From || m.Kind == handoff.Task || k.handedOver(t, m.MissedBy) {
			continue
		}
		switch e, err := l.Stored(m); {
		case err != nil:
			return p, err
		case e == nil && t.Unapplied:
			return p, unusable{fmt.Errorf("a reply to %s is no longer in the Inbox of %q, and its patch is part of the work; ask again", t.ID, t.From)}
		case e != nil:
			if terms, _ := e.Terms(); terms.PatchSize > 0 {
				p.replies = append(p.replies, e)
			}
		}
	}
	if len(p.replies) > 0 {
		if p.last, err = p.reply().Patch(); err != nil {
			return p, unusable{err}
		}
	}
	return p, nil
}

// ErrUnusable matches the error for work that is lost, damaged or from an unverified sender.
var ErrUnusable = errors.New("the work cannot be used")

type unusable struct{ error }

func (unusable) Is(target error) bool { return target == ErrUnusable }

// Exists reports whether any reply has a patch.
func (k *Work) Exists() bool { return len(k.pieces) > 0 }

// Includes reports whether e is one of the replies.
func (k *Work) Includes(e *store.Entry) bool {
	return slices.ContainsFunc(k.pieces, func(p piece) bool {
		return slices.ContainsFunc(p.replies, func(reply *store.Entry) bool { return reply.Pos == e.Pos && reply.To == e.To })
	})
}

// LastReceiver returns who had the thread before t, or the zero Address. A zero t stands for a new task.
func (k *Work) LastReceiver(t task.Task) (last handoff.Address) {
	for _, other := range k.Before(t) {
		if other.Begun || (!other.Blocked && other.State.Open()) {
			last = other.To
		}
	}
	return last
}

// HasWorkBesides reports whether anyone but a receiver has changed something.
func (k *Work) HasWorkBesides(receiver handoff.Address) bool {
	return slices.ContainsFunc(k.pieces, func(p piece) bool { return p.task.To != receiver && p.task.Unapplied })
}

// Latest returns the thread's last task. One that was cancelled before it went out does not count.
func (k *Work) Latest() task.Task {
	for _, t := range slices.Backward(k.Tasks) {
		if !t.Blocked || t.State != task.Cancelled {
			return t
		}
	}
	return k.Tasks[len(k.Tasks)-1]
}

// CheckVerified returns an error unless all the work has a verified sender.
func (k *Work) CheckVerified() error {
	for _, p := range k.pieces {
		if err := checkVerified(p.reply()); err != nil {
			return err
		}
	}
	return nil
}

func checkVerified(e *store.Entry) error {
	if _, verified := e.Sender.Proven(); !verified {
		return unusable{fmt.Errorf("the sender of %q is %v, so anybody may have sent it", e.ID, e.Sender)}
	}
	return nil
}

// LeftOut names the files that the workers changed and did not send. A worker's last
// reply in a thread names all of its own.
func (k *Work) LeftOut() (names []string) {
	type worker struct {
		thread int64
		name   handoff.Address
	}
	seen := map[worker]bool{}
	for _, p := range slices.Backward(k.pieces) {
		if w := (worker{p.task.Root, p.task.To}); !seen[w] {
			names, seen[w] = append(names, p.last.LeftOut...), true
		}
	}
	return names
}

// ErrLeftOut returns the error for files that were left out, or nil if there are none.
func ErrLeftOut(names []string) error {
	var errs []error
	for _, name := range names {
		errs = append(errs, fmt.Errorf("its sender also changed %s, which was not sent, since it may be a secret, is a repository of its own or is too large; "+
			"have the sender git add it or remove it", handoff.ShowPath(name)))
	}
	return errors.Join(errs...)
}

// Landed maps the id of each task that c's branch has to the commit that has it.
func (k *Work) Landed(c *patch.Checkout) (map[string]string, error) {
	if !k.Exists() {
		return nil, nil
	}
	if k.withEarlier { // One thread may have landed before another began.
		return c.Trailers(TaskTrailer, "")
	}
	return c.Trailers(TaskTrailer, k.pieces[0].last.Base)
}
