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

// TaskTrailer is the key of the git trailer in which a landed commit names each of its tasks.
const TaskTrailer = "Task"

// Work holds the patches that the workers of a thread have sent to its asker. The last patch for each task has all
// the changes for that task. The thread's whole change is those last patches, applied in order.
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
	// replies are the task's replies that have a patch, oldest first. last is the patch of the newest one.
	replies []*store.Entry
	last    *handoff.Patch
	// carried is the earlier work as it was sent with the task, and is set only if that work had conflicts. The
	// reply resolves those conflicts, so carried replaces the pieces that it was made from.
	carried savedPatch
	// inherited is true if the piece is from another thread, on which this one builds.
	inherited bool
}

func (p piece) reply() *store.Entry { return p.replies[len(p.replies)-1] }

// id returns the piece's id. A carriedFile stores a list of these ids in the field where other saved
// patches store a checkout's root.
func (p piece) id() string { return handoff.HashDocument(p.reply().ID) }

// WorkOf returns the work of t's thread. It leaves out the thread's tasks that go in another direction, such as a
// task that the worker asked.
func (w Workspace) WorkOf(t task.Task) (*Work, error) {
	tasks, err := w.Ledger.ThreadTasks(t)
	if err != nil {
		return nil, err
	}
	// A retry is grouped with the task that it repeats, even if its asker or its receiver is different.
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
	var carried savedPatch // If a task has no reply with a patch, its carried work passes to the next task.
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

// handedOver reports whether one of t's retries went to another receiver, which lacks t's saved work. Only the
// retries whose Number is at most upTo count.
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
		// Skip work that arrived after the task was handed over to another receiver, which has done that work again.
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

// IsForeign reports whether the thread's own work was done in another project than c.
func (k *Work) IsForeign(c *patch.Checkout) bool {
	return slices.ContainsFunc(k.pieces, func(p piece) bool { return !p.inherited && c.IsForeign(p.last) })
}

// Includes reports whether e is one of the replies.
func (k *Work) Includes(e *store.Entry) bool {
	return slices.ContainsFunc(k.pieces, func(p piece) bool {
		return slices.ContainsFunc(p.replies, func(reply *store.Entry) bool { return reply.Pos == e.Pos && reply.To == e.To })
	})
}

// LastReceiver returns the receiver that had the thread before t, or the zero Address. Pass the zero Task for a task
// that has not been asked yet.
func (k *Work) LastReceiver(t task.Task) (last handoff.Address) {
	for _, other := range k.Before(t) {
		if other.Begun || (!other.Blocked && other.State.Open()) {
			last = other.To
		}
	}
	return last
}

// HasWorkBesides reports whether a worker other than receiver has sent changes that the asker has not applied.
func (k *Work) HasWorkBesides(receiver handoff.Address) bool {
	return slices.ContainsFunc(k.pieces, func(p piece) bool { return p.task.To != receiver && p.task.Unapplied })
}

// Latest returns the thread's last task. It skips tasks that were cancelled while blocked, and so were never sent,
// unless there is no other task.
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

// LeftOut names the files that the workers changed but did not send. Only each worker's last reply in a thread is
// read, because that reply lists all of the worker's left-out files.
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

// Landed maps the id of each task that has landed on c's branch to the commit that contains its work.
func (k *Work) Landed(c *patch.Checkout) (map[string]string, error) {
	if !k.Exists() {
		return nil, nil
	}
	if k.withEarlier { // One thread may have landed before another began.
		return c.Trailers(TaskTrailer, "")
	}
	return c.Trailers(TaskTrailer, k.pieces[0].last.Base)
}
