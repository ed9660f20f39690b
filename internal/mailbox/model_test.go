package mailbox

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/durabletest"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sqlitetest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) {
	// The command line can override these.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "40")
	os.Exit(m.Run())
}

// A promise is what the model knows of a task. A step that was killed may or may
// not have had its effect, so it keeps every end that is still possible.
type promise struct {
	id       string
	deadline time.Time
	acked    bool
	open     bool // it may be open
	ends     map[task.State]bool
	taken    bool
}

func (p *promise) close(state task.State, certain bool) {
	if p.open {
		p.ends[state], p.open = true, !certain
	}
}

// A model runs an asker and a worker, each step in a fresh process as it were.
type model struct {
	t        *rapid.T
	dir      registry.Dir
	now      time.Time
	promises []*promise
}

func (w *model) process(name string, disk *durabletest.Mortal) *Mailbox {
	w.now = w.now.Add(time.Second)
	m := Open(w.dir, name)
	m.voice.proofs = func() []identity.Proof { return nil }
	m.ledger.FS, m.ledger.VFS, m.ledger.Now = durable.FS{Disk: disk}, sqlitetest.Register(w.t, disk), func() time.Time { return w.now }
	m.inbox = store.OpenOn(w.dir.Inbox(name), m.ledger.FS)
	return m
}

func (w *model) sound(name string) *Mailbox {
	return w.process(name, &durabletest.Mortal{Left: math.MaxInt})
}

// mortal returns a process that, one time in three, is killed at some write.
func (w *model) mortal(t *rapid.T, name string) (*Mailbox, *durabletest.Mortal) {
	disk := &durabletest.Mortal{Left: math.MaxInt}
	if rapid.IntRange(0, 2).Draw(t, "fate") == 0 {
		disk.Left = rapid.IntRange(0, 120).Draw(t, "writes")
	}
	return w.process(name, disk), disk
}

func (w *model) pick(t *rapid.T) *promise {
	if len(w.promises) == 0 {
		t.Skip("no task yet")
	}
	return w.promises[rapid.IntRange(0, len(w.promises)-1).Draw(t, "task")]
}

func (w *model) Ask(t *rapid.T) {
	p := &promise{id: handoff.DeriveID(w.now, uint64(len(w.promises))), open: true, ends: map[task.State]bool{}}
	if rapid.Bool().Draw(t, "deadline") {
		p.deadline = w.now.Add(time.Hour)
	}
	m, disk := w.mortal(t, "lead")
	_, err := m.Ask(context.Background(), Draft{ID: p.id, To: m.Address("worker"), Summary: "do it"}, AskOptions{Deadline: p.deadline})
	if p.acked = err == nil; !p.acked && !disk.Died() {
		t.Fatalf("ask: %v", err)
	}
	if !p.acked {
		p.ends[task.Failed], p.ends[""] = true, true
	}
	w.promises = append(w.promises, p)
}

func (w *model) Take(t *rapid.T) {
	m, disk := w.mortal(t, "worker")
	p := new(promise)
	_, err := m.Take(store.Query{Max: 1, Kind: handoff.Task}, func(e *store.Entry) error {
		if disk.Died() {
			return errors.New("killed")
		}
		p = w.promises[slices.IndexFunc(w.promises, func(p *promise) bool { return p.id == e.ID })]
		if !p.open && !p.ends[task.Done] && !p.ends[task.Declined] {
			t.Fatalf("%s was handed over, though it was withdrawn: %v", p.id, p.ends)
		}
		return nil
	})
	if err != nil && !disk.Died() {
		t.Fatalf("take: %v", err)
	}
	p.taken = p.taken || err == nil
}

func (w *model) Reply(t *rapid.T) {
	p, status := w.pick(t), rapid.SampledFrom([]task.State{task.Done, task.Declined, task.NeedsInput, task.Working}).Draw(t, "status")
	m, disk := w.mortal(t, "worker")
	_, err := m.Reply(context.Background(), p.id, status, Draft{Summary: "so"})
	if err != nil && !disk.Died() && p.acked {
		t.Fatalf("reply: %v", err)
	}
	if !status.Open() && (err == nil || disk.Died()) {
		p.close(status, err == nil)
	}
}

func (w *model) FollowUp(t *rapid.T) {
	p := w.pick(t)
	m, disk := w.mortal(t, "lead")
	if _, err := m.Tell(context.Background(), Draft{To: m.Address("worker"), Summary: "and", Re: p.id}); err != nil && !disk.Died() && p.acked {
		t.Fatalf("tell: %v", err)
	}
}

func (w *model) Cancel(t *rapid.T) {
	p := w.pick(t)
	m, disk := w.mortal(t, "lead")
	_, _, err := m.Cancel(context.Background(), p.id, false)
	if err != nil && !disk.Died() && p.open && len(p.ends) == 0 {
		t.Fatalf("cancel: %v", err)
	}
	if err == nil || disk.Died() {
		p.close(task.Cancelled, err == nil)
	}
}

func (w *model) HoursPass(*rapid.T) {
	w.now = w.now.Add(2 * time.Hour)
	for _, p := range w.promises {
		if !p.deadline.IsZero() {
			p.close(task.Expired, true)
		}
	}
}

// Glance is a reader that may be killed while it brings the tasks up to date.
func (w *model) Glance(t *rapid.T) {
	m, _ := w.mortal(t, rapid.SampledFrom([]string{"lead", "worker"}).Draw(t, "reader"))
	_ = m.ledger.SyncParty(m.name)
}

// Compare checks that both sides see one state, which the model allows. From
// then on, a closed state is the only one that it allows.
func (w *model) Compare(t *rapid.T) {
	views := map[string]map[string]task.State{}
	for _, name := range rapid.Permutation([]string{"lead", "worker"}).Draw(t, "order") {
		l := w.sound(name).ledger
		expect.OK(t, l.SyncParty(name))
		tasks, err := l.List(ledger.Query{Name: name, Closed: true})
		expect.OK(t, err)
		views[name] = map[string]task.State{}
		for _, seen := range tasks {
			views[name][seen.ID] = seen.State
		}
	}
	if !maps.Equal(views["lead"], views["worker"]) {
		t.Fatalf("the sides disagree: %v", views)
	}
	for _, p := range w.promises {
		switch state := views["lead"][p.id]; {
		case state.Open() && p.open && state != task.Queued:
			p.acked, p.ends = true, map[task.State]bool{}
		case p.ends[state]:
			p.open, p.ends = false, map[task.State]bool{state: true}
		default:
			t.Fatalf("%s is %q, and the model has %+v", p.id, state, p)
		}
	}
}

func (w *model) Check(*rapid.T) {}

// finish closes what is open, and checks that each end was told, once.
func (w *model) finish(t *rapid.T) {
	w.Compare(t)
	for _, p := range w.promises {
		if p.open {
			_, err := w.sound("worker").Reply(context.Background(), p.id, "", Draft{Summary: "at last"})
			expect.OK(t, err)
			p.close(task.Done, true)
		}
	}
	w.Compare(t)
	notices := map[string]int{}
	_, err := w.sound("worker").Inbox().List(store.Query{}, func(e *store.Entry) error {
		if e.Kind == handoff.Task {
			t.Fatalf("the closed task %s is pending", e.ID)
		}
		if e.Status != "" {
			notices[e.ReplyTo]++
		}
		return nil
	})
	expect.OK(t, err)
	for _, p := range w.promises {
		if withdrawn := p.ends[task.Cancelled] || p.ends[task.Expired]; notices[p.id] > 1 || withdrawn && p.taken && notices[p.id] == 0 {
			t.Fatalf("the worker has %d notices about %+v", notices[p.id], p)
		}
		if !p.ends[""] {
			w.checkWait(t, p)
		}
	}
	if left, err := w.sound("lead").ledger.NextDue("", time.UnixMilli(1)); err != nil || !left.IsZero() {
		t.Fatalf("something is left to do at %v (%v)", left, err)
	}
}

func (w *model) checkWait(t *rapid.T, p *promise) {
	var printed []string
	for range 2 {
		_, err := w.sound("lead").Wait(context.Background(), Wait{IDs: []string{p.id}, Deliver: func(got task.Task, e *store.Entry) error {
			if e != nil && e.Status == string(got.State) {
				printed = append(printed, e.ID)
			} else if got.State == task.Cancelled {
				printed = append(printed, "its own doing")
			}
			return nil
		}})
		expect.OK(t, err)
	}
	if len(printed) != 2 || printed[0] != printed[1] {
		t.Fatalf("two waits for %+v printed %q", p, printed)
	}
}

func TestEveryTaskEndsInOneStateOnBothSides(t *testing.T) {
	root := testbed.ShortDir(t)
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		w := &model{t: t, dir: registry.Dir(filepath.Join(root, fmt.Sprint(runs))), now: time.Now()}
		defer os.RemoveAll(string(w.dir))
		for _, name := range []string{"lead", "worker"} {
			expect.OK(t, w.dir.SaveSettings(registry.Settings{Name: name, Retention: 1e4 * time.Hour}))
		}
		t.Repeat(rapid.StateMachineActions(w))
		w.finish(t)
		expect.OK(t, w.sound("lead").ledger.Check())
	})
}

func TestAnAnswerCountsWhenTheClockHasGoneBack(t *testing.T) {
	dir := registry.Dir(testbed.ShortDir(t))
	expect.OK(t, dir.SaveSettings(registry.Settings{Name: "worker"}))
	lead := Open(dir, "lead")
	asked, err := lead.Ask(t.Context(), Draft{To: lead.Address("worker"), Summary: "Review"}, AskOptions{})
	expect.OK(t, err)
	_, err = lead.As("worker").Reply(t.Context(), asked.ID, task.NeedsInput, Draft{Summary: "Which?"})
	expect.OK(t, err)
	lead.ledger.Now = func() time.Time { return time.Now().Add(-time.Hour) }
	_, err = lead.Tell(t.Context(), Draft{To: lead.Address("worker"), Summary: "Main", Re: asked.ID})
	expect.OK(t, err)
	if got, err := lead.SyncTask(asked.ID); got.State != task.Working {
		t.Errorf("the task is %s, with the error %v", got.State, err)
	}
}
