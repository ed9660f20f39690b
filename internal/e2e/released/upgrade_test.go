package released_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/durabletest"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sqlitetest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A day is a directory that version 2 has worked in, with one of everything that it stores.
type day struct {
	t           *testing.T
	today, far  *testbed.Bed
	app, clone  *gittest.Repo
	ids         map[string]string // by the task's summary
	tasksBefore string
}

func newDay(t *testing.T) *day {
	t.Parallel()
	d := &day{t: t, today: testbed.New(t), far: testbed.New(t), ids: map[string]string{}}
	old := d.today.With(testbed.V2.Binary(t))
	sh := old.Shell(old.Program("sh"))
	ask := func(to, summary, flags string) string {
		d.ids[summary] = strings.TrimSpace(sh.Do(0, fmt.Sprintf("echo about %s | xfer ask %s %[1]s --file - -q --name lead %[3]s 2>/dev/null", summary, to, flags)))
		return d.ids[summary]
	}
	for _, name := range []string{"worker", "ann", "bob"} {
		old.Up(name).Stop()
	}
	sh.Do(0, "echo the answer | xfer reply "+ask("worker", "answered", "--key first")+" Fine --file - --name worker")
	sh.Do(0, "xfer reply "+ask("worker", "questioned", "--re "+d.ids["answered"])+" 'Which branch?' --status needs-input --name worker")
	sh.Do(0, "xfer reply "+ask("worker", "begun", "--deadline 1000h")+" 'On it' --status working --name worker")
	sh.Do(0, "xfer cancel --name lead "+ask("worker", "cancelled", ""))

	d.app = gittest.New(t, old.Path("app"), gittest.Files{"main.go": "one\n"})
	d.clone = d.app.Clone(old.Path("clone"))
	d.app.Write(gittest.Files{"main.go": "two\n"})
	d.clone.Write(gittest.Files{"private": "p\n"})
	sh.Do(0, "cd app")
	sh.Do(0, "cd ../clone && xfer apply --name worker "+ask("worker", "patched", "--git")+" && cd ..")

	sh.Do(0, "xfer group add g ann bob")
	ann := old.Shell(old.Command("up", "--name", "ann", "--", "sh"))
	ask("@g", "declined", "")
	ann.Do(0, "xfer inbox take --wait 1m && xfer reply "+d.ids["declined"]+" No --status declined")
	ask("@g", "leased", "")
	ann.Do(0, "xfer inbox take --wait 1m", d.ids["leased"])
	ann.Stdin.Close()
	ann.Wait()

	desk := old.Up("desk", "--config", old.Write("desk.toml", fmt.Sprintf(
		"[handlers.route]\nplugin = [%q]\nverified = true\nconsume = true\nconfig.rules = [{ to = 'worker' }]\n", testbed.Build(t, "examples/router", false))))
	ask("desk", "forwarded", "")
	await(t, old, "trace --name desk "+d.ids["forwarded"], "done")
	desk.Stop()

	d.far.Up("far")
	old.Write("serve", "#!/bin/sh\n[ ! -e "+old.Path("cut")+" ] && exec "+argv.Join(d.far.Binary, "link", "serve", "--peer", "home", "--dir", string(d.far.Dir)))
	sh.Do(0, "xfer link add box --command ./serve")
	ask("far@box", "crossed", "")
	sh.Do(0, "touch cut && xfer link down box")
	ask("far@box", "uncrossed", "")
	sh.Do(0, "xfer link down box && rm cut")

	sh = old.Shell(old.Command("up", "--name", "lead", "--", "sh"))
	ask("later", "kept", "--keep 1h")
	sh.Stdin.Close()
	sh.Wait()
	d.tasksBefore = run(old, "tasks --everyone --closed --json")
	return d
}

func TestTheWorkOfVersion2GoesOn(t *testing.T) {
	d := newDay(t)
	b, ids := d.today, d.ids
	queries := []string{"thread --json " + ids["questioned"], "thread --json " + ids["crossed"], "thread --json " + ids["declined"]}
	var before []string
	for _, query := range queries {
		before = append(before, run(b.With(testbed.V2.Binary(t)), query+" --name lead"))
	}
	wantCovers(t, "tasks", run(b, "tasks --everyone --closed --json"), d.tasksBefore)
	for i, query := range queries {
		wantCovers(t, query, run(b, query+" --name lead"), before[i])
	}
	if left, _ := filepath.Glob(b.Path(".pi/xfer/*.state/[fop]*")); len(left) > 0 {
		t.Errorf("these old files are left: %q", left)
	}

	sh := b.Shell(b.Program("sh"))
	wait := func(status int, summary string, wants ...string) {
		t.Helper()
		sh.Do(status, "xfer wait --timeout 1m --name lead "+ids[summary], wants...)
	}
	wait(0, "answered", "the answer")
	sh.Do(0, "echo about answered | xfer ask worker answered --file - --key first --name lead", ids["answered"])
	wait(4, "cancelled", "cancelled")
	wait(5, "questioned", "Which branch?")
	sh.Do(0, "xfer tell worker Main --name lead --re "+ids["questioned"]+" && xfer reply "+ids["questioned"]+" Merged --name worker")
	wait(0, "questioned", "Merged")

	d.clone.Write(gittest.Files{"main.go": "three\n"})
	sh.Do(0, "(cd clone && xfer reply "+ids["patched"]+" Fixed --git --name worker) && (cd app && xfer apply --name lead "+ids["patched"]+")")
	expect.Contains(t, d.app.Read("main.go"), "three")
	if d.app.Read("private") != gittest.Gone {
		t.Error("the reply had a file of the worker's own")
	}

	b.Shell(b.Command("up", "--name", "ann", "--", "sh")).Do(0, "xfer reply "+ids["leased"]+" Reviewed")
	wait(0, "leased", "Reviewed")
	b.Shell(b.Command("up", "--name", "bob", "--", "sh")).Do(0, "xfer inbox take --wait 1m", ids["declined"], "about declined", `"turn":2`)

	b.Up("desk", "--config", b.Path("desk.toml"))
	forwarded := b.Pending("worker")[slices.IndexFunc(b.Pending("worker"), func(r store.Record) bool { return r.From == "desk" })]
	sh.Do(0, "xfer reply "+forwarded.ID+" Relayed --name worker")
	wait(0, "forwarded", "Relayed")

	t.Cleanup(func() { run(b, "link down box") })
	sh.Do(0, "xfer tell far@box Wake --name lead")
	wantSummaries(t, run(d.far, "inbox take --name far"), "crossed", "uncrossed", "Wake")
	run(d.far, "attach --name far")
	for _, summary := range []string{"crossed", "uncrossed"} {
		run(d.far, "reply "+ids[summary]+" Far")
		wait(0, summary, "Far")
	}

	b.Up("later")
	b.Up("lead")
	expect.Contains(t, run(b, "inbox take --name later --wait 1m"), ids["kept"], "about kept", `"name":"lead"`)
}

// copyOf returns a copy of dir.
func copyOf(t *testing.T, dir registry.Dir) registry.Dir {
	to := filepath.Join(t.TempDir(), "xfer")
	expect.OK(t, exec.Command("cp", "-a", string(dir), to).Run())
	return registry.Dir(to)
}

// contents opens the ledger of dir, and describes everything in it.
func (d *day) contents(dir registry.Dir) string {
	l := upgrade.Open(dir)
	var text strings.Builder
	rows, err := l.List(ledger.Query{Closed: true})
	expect.OK(d.t, errors.Join(err, l.Check()))
	for _, row := range rows {
		got, err := l.Get(task.Key{ID: row.ID, From: row.From})
		posts, threadErr := l.Thread(got)
		start, _ := l.ReadFile(got.Key, "start")
		expect.OK(d.t, errors.Join(err, threadErr, json.NewEncoder(&text).Encode([]any{got, posts, start})))
	}
	for _, q := range []ledger.Queue{ledger.NameQueue("lead"), ledger.LinkQueue("box"), ledger.PoolQueue("g")} {
		held, err := l.Undelivered(q)
		if len(held) == 0 {
			d.t.Fatalf("%v has no mail: %v", q, err)
		}
		for _, h := range held {
			mail, err := l.Load(h.ID)
			expect.OK(d.t, errors.Join(err, json.NewEncoder(&text).Encode(mail)))
		}
	}
	return text.String()
}

func (d *day) importOn(dir registry.Dir, disk durable.Disk) error {
	l := ledger.Open(dir, upgrade.Importer{Dir: dir, FS: durable.FS{Disk: disk}})
	l.FS, l.VFS = durable.FS{Disk: disk}, sqlitetest.Register(d.t, disk)
	return l.Ready()
}

func TestAnImportThatIsKilledAtAnyStepLosesNothing(t *testing.T) {
	d := newDay(t)
	want, dir := d.contents(copyOf(t, d.today.Dir)), copyOf(t, d.today.Dir)
	// What is on the disk before each write, sync and rename is what a kill would leave.
	disk, steps := durabletest.NewVolatile(t, string(dir)), 0
	disk.Before = func() {
		if steps++; d.contents(copyOf(t, dir)) != want {
			t.Errorf("after a kill at step %d, the ledger is different", steps)
		}
	}
	expect.OK(t, d.importOn(dir, disk))
	if steps < 40 {
		t.Errorf("the import had only %d steps", steps)
	}
}

func TestAnImportOntoAFullDiskChangesNothing(t *testing.T) {
	d := newDay(t)
	want, old := d.contents(copyOf(t, d.today.Dir)), d.today.With(testbed.V2.Binary(t))
	for left, full := 0, true; full; left++ {
		dir, disk := copyOf(t, d.today.Dir), &durabletest.Mortal{Left: left}
		err := d.importOn(dir, disk)
		if full = disk.Died(); full && err == nil {
			t.Errorf("the disk was full after %d steps, and there was no error", left)
		}
		if durable.Exists(filepath.Join(string(dir), "tasks", "log")) {
			wantCovers(t, "the release's tasks", run(old, "tasks --everyone --closed --json --dir "+string(dir)), d.tasksBefore)
		}
		if d.contents(dir) != want {
			t.Errorf("after the disk was full at step %d, the ledger is different", left)
		}
	}
}

func TestATaskOfVersion2CanBeRetriedAndWaitedFor(t *testing.T) {
	d := newDay(t)
	sh := d.today.Shell(d.today.Program("sh"))
	id := func(line string) string { return strings.TrimSpace(sh.Do(0, line+" -q --name lead 2>/dev/null")) }
	sh.Do(0, "xfer inbox show --name worker "+id("xfer retry "+d.ids["cancelled"]), "about cancelled")
	held := id("xfer ask worker Next --after " + d.ids["answered"] + "," + d.ids["begun"])
	sh.Do(1, "xfer inbox show --name worker "+held)
	sh.Do(0, "xfer reply "+d.ids["begun"]+" Finished --name worker")
	sh.Do(0, "xfer inbox show --name worker "+held, "the answer", "Finished")
}
