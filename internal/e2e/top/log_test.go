// Package top tests the top and log commands, with the real programs.
package top

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func TestMain(m *testing.M) {
	standin.Main()
	testbed.Main(m)
}

type bed struct {
	*testbed.Bed
	t *testing.T
}

func newBed(t *testing.T) bed {
	t.Parallel()
	return bed{testbed.New(t), t}
}

func (b bed) ask(to, summary string, args ...string) string {
	b.t.Helper()
	return strings.TrimSpace(b.Run(append([]string{"ask", to, summary, "-q"}, args...)...))
}

func (b bed) events(lines string) (events []view.Event) {
	b.t.Helper()
	for line := range strings.Lines(lines) {
		var e view.Event
		expect.OK(b.t, json.Unmarshal([]byte(line), &e))
		events = append(events, e)
	}
	return events
}

// wantEvents compares the output of log --json with one line for each event.
func (b bed) wantEvents(lines string, want ...string) {
	b.t.Helper()
	var got []string
	for _, e := range b.events(lines) {
		got = append(got, strings.Join(strings.Fields(fmt.Sprint(e.Type, " ", e.Name, e.From, " ", e.To, " ", e.State, " ", e.Summary)), " "))
	}
	if !slices.Equal(got, want) {
		b.t.Errorf("got the events:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestLogTellsEachThingOnceAndTakesNothing(t *testing.T) {
	b := newBed(t)
	live := b.Start(b.Command("log", "-f", "--json")) // before the directory exists
	w := b.Up("w")
	live.Await("started")
	w.Stop()
	live.Await("stopped")

	id := b.ask("w", "Review")
	b.Run("reply", id, "Reading", "--status", "working", "--name", "w")
	b.Run("reply", id, "Which?", "--status", "needs-input", "--name", "w")
	b.Run("tell", "w", "That one", "--re", id)
	b.Run("reply", id, "Fine", "--name", "w")
	b.Run("reply", id, "Too late", "--status", "failed", "--name", "w")
	b.Run("cancel", b.ask("w", "Unwanted"))
	live.Await("cancelled")

	story := []string{
		"started w", "stopped w",
		"handoff cli w delivered Review", "task cli w taken Review", "task cli w working Review",
		"handoff w cli needs-input Which?", "handoff cli w working That one", "handoff w cli done Fine", "handoff w cli Too late",
		"handoff cli w delivered Unwanted", "task cli w cancelled Unwanted",
	}
	b.wantEvents(b.Run("log", "--json"), story...)
	b.wantEvents(b.Run("log", "--json", "-n", "3"), story[8:]...)
	// Between two looks, an event may come just after one that is later than it.
	expect.Eventually(t, "every event", func() bool { return strings.Count(live.Output(), "\n") >= len(story) })
	followed, past := slices.Sorted(strings.Lines(live.Output())), slices.Sorted(strings.Lines(b.Run("log", "--json")))
	if !slices.Equal(followed[2:], past[2:]) { // a stop may be seen before its time is written
		t.Errorf("log -f printed:\n%s\nand log:\n%s", followed, past)
	}
	if pending := b.Pending("cli"); len(pending) != 3 {
		t.Errorf("cli has %d pending, want its 3 replies", len(pending))
	}
}

func TestLogSeesWhatChangesNoFile(t *testing.T) {
	b := newBed(t)
	w := b.Up("w")
	live := b.Start(b.Command("log", "-f"))
	live.Await("started")
	w.Kill()
	live.Await("it was killed")
	expect.Contains(t, b.Run("log"), "it has since been killed")
	b.Run("ask", "w", "Hurry", "--deadline", "200ms")
	live.Await("expired")
}

func TestLogGoesOnWhenTheDirectoryIsMadeAgain(t *testing.T) {
	b := newBed(t)
	b.Up("w").Stop()
	b.Run("tell", "w", "First")
	live := b.Start(b.Command("log", "-f"))
	live.Await("First")
	expect.OK(t, os.Rename(string(b.Dir), b.Path("old")))
	b.Up("w").Stop()
	b.Run("tell", "w", "Second")
	live.Await("Second")
}

func TestLogFilters(t *testing.T) {
	b := newBed(t)
	b.Up("a").Stop()
	b.Up("b").Stop()
	for i, to := range []string{"a", "b", "a", "b"} {
		b.Run("tell", to, fmt.Sprint(i))
	}
	all := b.events(b.Run("log", "--json", "-n", "4"))
	b.wantEvents(b.Run("log", "--json", "a"), "started a", "stopped a", "handoff cli a 0", "handoff cli a 2")
	b.wantEvents(b.Run("log", "--json", "--name", "b", "-n", "1"), "handoff cli b 3")
	span := []string{"log", "--json", "--since", all[1].At.String(), "--until", all[2].At.String()}
	b.wantEvents(b.Run(span...), "handoff cli b 1", "handoff cli a 2")
	b.wantEvents(b.Run(append(span, "-f")...), "handoff cli b 1", "handoff cli a 2")
	b.wantEvents(b.Run("log", "--json", "--until", "1h"))

	for want, args := range map[string][]string{
		"write a duration": {"log", "--since", "yesterday"},
		"swap them":        {"log", "--since", "1h", "--until", "2h"},
		"log -f":           {"top"},
	} {
		if r := b.Try("", args...); r.Status != 1 || !strings.Contains(r.Stderr, want) || strings.Count(r.Stderr, "\n") != 1 {
			t.Errorf("%q: exit status %d and %q, want 1 and one line with %q", args, r.Status, r.Stderr, want)
		}
	}
	expect.Contains(t, b.Try("", "log", "nobody").Stderr, "is not known")
	id := b.ask("a", "Review")
	expect.Contains(t, b.Try("", "log", id).Stderr, "is a task's id", "thread "+id)
}

func TestLogShowsAForgedReplyAsOnlyMail(t *testing.T) {
	b := newBed(t)
	b.Up("lead").Stop()
	b.Up("w").Stop()
	id := b.ask("w", "Review", "--name", "lead")
	b.Up("lead")
	frame := testbed.Notify("forged", "w", "kind: notification\n<!-- xfer:task id=forged status=done -->\n")
	frame.ReplyTo, frame.Summary = id, "Fine\n\x1b[2J"
	_, err := b.Call("lead", frame)
	expect.OK(t, err)
	expect.Contains(t, strings.Join(strings.Fields(b.Run("log", "-n", "1")), " "), `w? → lead reply forged [unverified] Fine\n\x1b[2J`)
}

func TestLogGoesOnInADirectoryThatIsReplaced(t *testing.T) {
	b := newBed(t)
	b.Up("w").Stop()
	for range 5 {
		b.Run("cancel", b.ask("w", "Before"))
	}
	live := b.Start(b.Program("sh", "-c", "exec xfer-adapterd log -f --json 2>/dev/null")) // It may warn of a half-removed ledger.
	live.Await("cancelled")
	b.Remove(string(b.Dir))
	b.Up("w").Stop()
	b.Run("cancel", b.ask("w", "After"))
	expect.Eventually(t, "the second cancel", func() bool {
		return slices.ContainsFunc(b.events(live.Output()), func(e view.Event) bool { return e.State == task.Cancelled && e.Summary == "After" })
	})
}
