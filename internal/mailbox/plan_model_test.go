package mailbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A planModel is a [model] for plans. Any step may be killed halfway, so it predicts no
// state. It checks the ledger, and what the worker is given, against what the commands asked for.
type planModel struct {
	world *model
	// after has the prerequisites of each job, by its summary. A retry has the summary of its task.
	after map[string][]string
	// handed counts how often each task was given to the worker. cancelled has those whose cancel was acked.
	handed    map[string]int
	cancelled map[string]bool
}

func (w *planModel) rows(t *rapid.T) []ledger.Row {
	rows, err := w.world.sound("lead").ledger.List(ledger.Query{Closed: true})
	expect.OK(t, err)
	return rows
}

func (w *planModel) pick(t *rapid.T) ledger.Row {
	rows := w.rows(t)
	if len(rows) == 0 {
		t.Skip("no task yet")
	}
	return rows[rapid.IntRange(0, len(rows)-1).Draw(t, "task")]
}

func (w *planModel) Ask(t *rapid.T) {
	job := fmt.Sprint("job ", len(w.after))
	var o AskOptions
	var after []string
	for range rapid.IntRange(0, 2).Draw(t, "prerequisites") {
		p := w.pick(t)
		o.After, after = append(o.After, p.ID), append(after, p.Summary)
	}
	if rapid.IntRange(0, 4).Draw(t, "deadline") == 0 {
		o.Deadline = w.world.now.Add(time.Hour)
	}
	w.after[job] = after
	m, disk := w.world.mortal(t, "lead")
	if _, err := m.Ask(context.Background(), Draft{To: m.Address("worker"), Summary: job}, o); err != nil && !disk.Died() {
		t.Fatalf("ask: %v", err)
	}
}

// take hands the worker its next task, and returns that task's id or "".
func (w *planModel) take(t *rapid.T, m *Mailbox, killed func() bool) (id string) {
	_, err := m.Take(store.Query{Max: 1, Kind: handoff.Task}, func(e *store.Entry) error {
		if killed() {
			return errors.New("killed")
		}
		background, err := e.Background()
		for _, job := range w.after[e.Summary] {
			if !slices.ContainsFunc(background.After, func(p handoff.Post) bool { return p.Subject == job && p.Text == "did "+p.Task }) {
				t.Fatalf("%s began without the answer to %s: %+v", e.Summary, job, background)
			}
		}
		if id = e.ID; w.cancelled[id] {
			t.Fatalf("%s was handed over after its cancel", id)
		}
		return err
	})
	if err != nil && !killed() {
		t.Fatalf("take: %v", err)
	}
	if id != "" && !killed() {
		if w.handed[id]++; w.handed[id] > 1 {
			t.Fatalf("%s was handed over twice", id)
		}
	}
	return id
}

func (w *planModel) Work(t *rapid.T) {
	m, disk := w.world.mortal(t, "worker")
	id, status := w.take(t, m, disk.Died), rapid.SampledFrom([]task.State{task.Done, task.Done, task.Failed, task.NeedsInput}).Draw(t, "status")
	if id == "" || disk.Died() {
		return
	}
	if _, err := m.Reply(context.Background(), id, status, Draft{Summary: "did " + id}); err != nil && !disk.Died() {
		t.Fatalf("reply: %v", err)
	}
}

func (w *planModel) Cancel(t *rapid.T) {
	id := w.pick(t).ID
	m, disk := w.world.mortal(t, "lead")
	if _, _, err := m.Cancel(context.Background(), id, false); err == nil && !disk.Died() {
		w.cancelled[id] = true
	}
}

func (w *planModel) Retry(t *rapid.T) {
	old := w.pick(t)
	m, disk := w.world.mortal(t, "lead")
	_, err := m.Retry(context.Background(), old.ID, handoff.Address{})
	if refused := regexp.MustCompile("already asked again|retry that one|no longer stored"); err != nil && !disk.Died() && !refused.MatchString(err.Error()) {
		t.Fatalf("retry: %v", err)
	}
	w.cancelled[old.ID] = w.cancelled[old.ID] || (err == nil && !disk.Died())
}

func (w *planModel) HoursPass(t *rapid.T) { w.world.HoursPass(t) }

func (w *planModel) Glance(t *rapid.T) { w.world.Glance(t) }

// Check fails if a task has gone out before its prerequisites were done, or waits for none.
func (w *planModel) Check(t *rapid.T) {
	rows, byID := w.rows(t), map[string]ledger.Row{}
	for _, r := range rows {
		byID[r.ID] = r
	}
	for _, r := range rows {
		for _, id := range r.After {
			if !r.Blocked && byID[id].State != task.Done {
				t.Fatalf("%+v has gone out before %+v", r, byID[id])
			}
		}
	}
}

// finish lets the worker do all that it can. No task may then be left open.
func (w *planModel) finish(t *rapid.T) {
	expect.OK(t, w.world.sound("lead").ledger.SyncParty("lead"))
	for busy := true; busy; {
		m := w.world.sound("worker")
		busy = w.take(t, m, func() bool { return false }) != ""
		for _, r := range w.rows(t) {
			if r.State.Begun() {
				_, err := m.Reply(context.Background(), r.ID, "", Draft{Summary: "did " + r.ID})
				expect.OK(t, err)
				busy = true
			}
		}
	}
	w.Check(t)
	rows, byID := w.rows(t), map[string]ledger.Row{}
	for _, r := range rows {
		byID[r.ID] = r
	}
	for _, r := range rows {
		mended := !slices.ContainsFunc(r.After, func(id string) bool { return byID[id].State != task.Done })
		if r.State.Open() || (r.FailedBy != "" && r.RetriedAs == "" && mended) {
			t.Fatalf("%+v is left waiting", r)
		}
	}
}

func TestAPlanKeepsItsOrderAndAlwaysEnds(t *testing.T) {
	root := testbed.ShortDir(t)
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		world := &model{t: t, dir: registry.Dir(filepath.Join(root, fmt.Sprint(runs))), now: time.Now()}
		defer os.RemoveAll(string(world.dir))
		for _, name := range []string{"lead", "worker"} {
			expect.OK(t, world.dir.SaveSettings(registry.Settings{Name: name, Retention: 1e4 * time.Hour}))
		}
		w := &planModel{world, map[string][]string{}, map[string]int{}, map[string]bool{}}
		t.Repeat(rapid.StateMachineActions(w))
		w.finish(t)
		expect.OK(t, world.sound("lead").ledger.Check())
	})
}
