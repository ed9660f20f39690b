// Package released_test checks the two compatibility promises against each
// released binary, built from git history: what it stored opens whole, and what
// was written against it keeps working.
package released_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// forEachRelease runs test once for each release, in a new home. In that home,
// today runs this tree's binary and released runs the release's.
func forEachRelease(t *testing.T, test func(t *testing.T, release testbed.Release, today, released *testbed.Bed)) {
	t.Parallel()
	for _, release := range []testbed.Release{testbed.V1, testbed.V2} {
		t.Run(release.String(), func(t *testing.T) {
			t.Parallel()
			today := testbed.New(t)
			test(t, release, today, today.With(release.Binary(t)))
		})
	}
}

func run(b *testbed.Bed, line string) string { return b.Run(strings.Fields(line)...) }

// send returns the id of a new task.
func send(b *testbed.Bed, to, summary string, flags ...string) string {
	file := b.Write("document.md", "交接🙂 about "+summary+"\n")
	return strings.Fields(b.Run(append([]string{"send", to, file, summary, "--kind", "task"}, flags...)...))[0]
}

func await(t *testing.T, b *testbed.Bed, line, text string) {
	t.Helper()
	expect.Eventually(t, text+" from "+line, func() bool { return strings.Contains(b.Try("", strings.Fields(line)...).Stdout, text) })
}

// wantSummaries checks which records a command printed, and in what order.
func wantSummaries(t *testing.T, output string, want ...string) {
	t.Helper()
	var got []string
	for _, record := range objects(t, output) {
		got = append(got, fmt.Sprint(record["summary"]))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func objects(t *testing.T, output string) (all []map[string]any) {
	t.Helper()
	for line := range strings.Lines(output) {
		var object map[string]any
		expect.OK(t, json.Unmarshal([]byte(line), &object))
		all = append(all, object)
	}
	return all
}

// wantCovers checks that got has each line, key and value of want. It may have
// further keys.
func wantCovers(t *testing.T, command, got, want string) {
	t.Helper()
	if want == "" || !slices.EqualFunc(objects(t, got), objects(t, want), func(g, w map[string]any) bool { return covers(g, w) }) {
		t.Errorf("%s prints\n%sand the release printed\n%s", command, got, want)
	}
}

func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for key, value := range want {
			if other, ok := got[key]; !ok || !covers(other, value) {
				return false
			}
		}
		return true
	case []any:
		got, _ := got.([]any)
		return slices.EqualFunc(got, want, covers)
	}
	return got == want
}

// picky notes each record that it gets, and gives up on one that says "poison"
// until there is a cure.
const picky = `handlers.picky = { plugin = "shell", max_attempts = 1, config.command = ["sh", "-c", "tee -a seen | grep -v poison || test -e cure"] }`

func TestWhatTheReleaseStoredOpensWhole(t *testing.T) {
	forEachRelease(t, func(t *testing.T, _ testbed.Release, today, released *testbed.Bed) {
		config := released.Write("c.toml", picky)
		worker, lead := released.Up("worker", "--config", config), released.Up("lead")
		run(released, "attach --name lead")
		run(released, "describe --name worker Reviews")
		key := run(released, "mesh key --name lead")
		restored, taken := send(released, "worker", "restored"), send(released, "worker", "taken")
		run(released, "inbox take --name worker")
		run(released, "inbox restore --name worker "+restored)
		dead := send(released, "worker", "poison")
		last := testbed.Notify("last", "nobody", "body")
		_, err := released.Call("worker", last)
		expect.OK(t, err)
		await(t, released, "trace last --name worker", "done")
		kept := send(released, "later", "kept", "--keep", "1h")
		lead.Stop()
		worker.Kill()

		queries := []string{
			"inbox list", "inbox show " + taken, "status --json", "handlers list --dead --json",
			"trace --json " + restored, "trace --json " + taken, "trace --json " + dead,
		}
		var before []string
		for _, query := range queries {
			printed := released.Try("", strings.Fields(query+" --name worker")...).Stdout
			before = append(before, strings.ReplaceAll(printed, "this Handoff", "this message")) // Only the wording differs.
		}
		for i, query := range queries {
			wantCovers(t, query, today.Try("", strings.Fields(query+" --name worker")...).Stdout, before[i])
		}
		expect.Contains(t, run(today, "mesh key --name lead"), key)

		// Today's daemons go on from there, and repeat nothing.
		today.Write("cure", "")
		today.Write("seen", "")
		today.Up("worker", "--config", config)
		expect.Contains(t, run(today, "list"), "Reviews")
		if answer, err := today.Call("worker", last); err != nil || !answer.Duplicate {
			t.Errorf("a resend gives %+v, %v", answer, err)
		}
		run(today, "handlers retry --all --name worker")
		await(t, today, "trace --name worker "+dead, "done")
		wantSummaries(t, today.Read("seen"), "poison")
		wantSummaries(t, run(today, "inbox take --name worker"), "restored", "poison", "about last")

		today.Up("later")
		today.Up("lead")
		expect.Contains(t, run(today, "whoami"), "lead")
		expect.Contains(t, run(today, "inbox take --name later --wait 1m"), kept, "交接🙂 about kept", `"name":"lead"`)
	})
}

// Mail is still stored while an earlier release runs. Tasks wait until it is restarted.
func TestTheUpgradeWaitsForAReleasedDaemon(t *testing.T) {
	forEachRelease(t, func(t *testing.T, _ testbed.Release, today, released *testbed.Bed) {
		old := released.Up("worker")
		run(today, "tell worker Meanwhile")
		expect.Contains(t, today.Try("", "ask", "worker", "Review").Stderr, `restart the daemon or agent "worker"`)
		old.Stop()
		today.Up("worker")
		run(today, "ask worker Review")
		wantSummaries(t, run(today, "inbox take --name worker"), "Meanwhile", "Review")
	})
}

func TestAReleasedPluginRuns(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release testbed.Release, today, _ *testbed.Bed) {
		// Built as a file, the released source imports this tree's sdk.
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", today.Path("rebuilt"), release.File(t, "examples/digest/main.go"))
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("the released example no longer compiles: %v\n%s", err, out)
		}
		today.Up("worker", "--config", today.Write("c.toml", fmt.Sprintf(`[handlers]
binary = { plugin = [%q], config.path = "binary.md" }
source = { plugin = "./rebuilt", config.path = "source.md" }`, release.File(t, "bin/digest"))))
		run(today, "attach --name worker")
		id := send(today, "worker", "Review")
		for _, file := range []string{"binary.md", "source.md"} {
			expect.Eventually(t, file, func() bool { return today.Read(file) != "" })
			expect.Contains(t, today.Read(file), "- [ ] ", "**worker**: Review ("+id+")")
		}
	})
}

func TestAnOldFarEndGetsNoPatchThatItCannotRead(t *testing.T) {
	t.Parallel()
	near, far := testbed.New(t), testbed.New(t).With(testbed.V2.Binary(t))
	far.Up("worker")
	near.Run("link", "add", "box", "--command", fmt.Sprintf("%s link serve --peer laptop --dir %s", testbed.V2.Binary(t), far.Dir))
	t.Cleanup(func() { near.Run("link", "down", "box") })
	there := *near
	there.Home = gittest.New(t, near.Path("app"), gittest.Files{"a": "a\n"}).Dir
	if r := there.Try("", "ask", "worker@box", "With a patch", "--git"); r.Status != 1 || !strings.Contains(r.Stderr, "too old for what this carries; upgrade it") {
		t.Errorf("ask --git gave %+v", r)
	}
	run(near, "ask worker@box Plain")
	wantSummaries(t, run(far, "inbox take --name worker"), "Plain")

	near.Up("here", "--run", "echo an answer")
	held := strings.TrimSpace(run(near, "ask worker@box Held -q --after "+run(near, "ask here First -q")))
	if r := near.Try("", "wait", held, "--timeout", "1m"); r.Status != 4 || !strings.Contains(r.Stdout, "too old for what this carries") {
		t.Errorf("a task that waited for another gave %+v", r)
	}
	wantSummaries(t, run(far, "inbox take --name worker"))
}
