package teams

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func TestKeepingGroups(t *testing.T) {
	b := newBed(t)
	b.do(0, "group list", "There are no groups")
	b.known("ann", "bob")
	b.Up("cy")
	b.do(0, "group add @g cy ann ann", "@g: ann, cy")
	b.do(0, "group add g bob", "@g: ann, bob, cy")
	b.do(0, "group add ../équipe bob")
	b.do(0, "pause bob")
	b.do(0, "group list", "ann (down), bob (down and paused), cy")
	got := rows[view.Group](t, b.Run("group", "list", "g", "--json"))
	if len(got) != 1 || len(got[0].Members) != 3 || !slices.Equal(got[0].Running, []string{"cy"}) || !slices.Equal(got[0].Paused, []string{"bob"}) {
		t.Errorf("got %+v", got)
	}
	b.want(0, "", []string{"__complete", "ask", ""}, "ann\n", "@g\n")
	b.want(0, "", []string{"__complete", "group", "remove", "g", "ann", ""}, "bob\ncy\n")

	id := strings.TrimSpace(b.Run("ask", "@../équipe", "Wait", "-q"))
	b.do(0, "group remove ../équipe bob", "no members")
	b.stands(id, "@../équipe", task.Queued)
	b.do(1, "group remove ../équipe", "1 waiting task", "--force")
	b.do(0, "group remove ../équipe --force", "removed")
	b.do(0, "group add ../équipe bob")
	b.do(4, "wait "+id, "failed", "was removed")
}

func TestBadInputGetsOneLineAndChangesNothing(t *testing.T) {
	b := newBed(t)
	b.known("ann", "bob")
	b.do(0, "group add reviewers ann")
	b.do(0, "group add empty ann")
	b.do(0, "group remove empty ann")
	before := b.Run("group", "list")
	for line, want := range map[string]string{
		"ask @nobody Hi":                      "group add nobody NAME",
		"tell @reviewer Hi":                   `did you mean "@reviewers"?`,
		"ask @empty Hi":                       "has no members; add one with: xfer group add empty NAME",
		"ask @empty Hi --each --wait 1m":      "has no members",
		"tell @empty Hi":                      "has no members",
		"ask ann Hi --each":                   `write "@ann"`,
		"ask ann Hi --lease 1m":               "ask @GROUP",
		"ask @reviewers Hi --each --lease 1m": "without --each",
		"ask @reviewers Hi --any-sender":      "leave out --any-sender",
		"group add reviewers bob bobb":        `"bobb" is not known; did you mean "bob"?`,
		"group add reviewers somebody":        "list --down",
		"group add reviewers bob@mesh":        "on another machine",
		"group add reviewers @empty":          "cannot be a member",
		"group add a@b bob":                   "no @",
		"group remove reviewers ann bob":      `"bob" is not in "@reviewers"`,
		"group remove nobody":                 "there is no group",
		"group list nobody":                   "there is no group",
		"pause anne":                          `did you mean "ann"?`,
		"pause ann@mesh":                      "on another machine",
		"resume somebody":                     "is not known",
		"forget somebody":                     "is not known",
	} {
		if r := b.do(1, line, want); r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 {
			t.Errorf("%s printed %+v", line, r)
		}
	}
	if after := b.Run("group", "list") + b.Run("tasks", "--everyone", "--closed"); after != before || len(b.Dir.KnownNames()) != 2 {
		t.Errorf("the names are now %q, and:\n%s", b.Dir.KnownNames(), after)
	}
}

func TestTellReachesEveryMemberButTheSender(t *testing.T) {
	b := newBed(t)
	ann := b.agent("ann")
	b.Up("bob")
	b.known("cy")
	b.group("ann", "bob", "cy")
	ann.Do(0, "xfer tell @g Frozen", " delivered bob\n", " delivered cy\n", `"cy" is not running`)
	b.wantPending("ann")
	if one, other := b.Pending("bob")[0], b.Pending("cy")[0]; one.ID == other.ID || one.Sender.Name != "ann" || other.Sender.Name != "ann" {
		t.Errorf("got %+v and %+v", one, other)
	}

	b.do(1, "tell @g Now --if-running", " delivered ann\n", " delivered bob\n", " not-delivered cy\n", `reached 2 of the 3 members of "@g"; send it by name to "cy"`)
	b.do(1, "tell @g Now --if-running --json", `"to":"cy","outcome":"not-delivered","error":"`)
	if ids := strings.Fields(b.do(1, "tell @g Now --if-running -q").Stdout); len(ids) != 2 {
		t.Errorf("-q printed %q", ids)
	}
	b.wantPending("cy", "Frozen")
	if r := b.want(1, "\xff", []string{"tell", "@g", "Bytes", "--file", "-"}); strings.Count(r.Stderr, "not UTF-8") != 1 {
		t.Errorf("a fault of the Handoff itself printed %+v", r)
	}
}

func TestAskEachCollectsEveryReply(t *testing.T) {
	b := newBed(t)
	b.worker("ann", "echo from ann")
	b.worker("bob", "echo from bob")
	b.group("ann", "bob")
	if out := b.do(0, "ask @g Vote --each --wait 2m --raw").Stdout; len(out) != 18 {
		t.Errorf("got %q", out)
	} else {
		expect.Contains(t, out, "from ann\n", "from bob\n")
	}
	b.known("cy")
	b.group("cy")
	b.do(1, "ask @g Vote --each --if-running --wait 2m --raw", "from ann\n", "from bob\n", "reached 2 of the 3")
}

func TestNeitherAGroupNorABorrowedNameIsTheOnlyInbox(t *testing.T) {
	b := newBed(t)
	b.known("ann")
	b.group("ann")
	b.ask("Waits")
	b.do(0, "tell ann Hello")
	b.do(0, "tell cli Note")
	b.do(0, "inbox take", "Hello")
}

func TestPause(t *testing.T) {
	b := newBed(t)
	const work = "cat >>runs"
	ann := b.worker("ann", work)
	b.known("bob")
	b.group("ann", "bob")
	b.do(0, "pause ann", "ann paused")
	direct := strings.TrimSpace(b.want(0, "Direct", []string{"ask", "ann", "Direct", "--file", "-", "-q"}, `"ann" is paused`, "resume ann").Stdout)
	ann.Stop()
	b.worker("ann", work)
	pooled := strings.Fields(b.do(0, "ask @g Pooled", `every running member of "@g" is paused`).Stdout)[0]
	b.do(3, "wait --timeout 300ms "+direct+" "+pooled, `"ann" is paused`)
	b.do(3, "inbox list --wait 50ms --name ann")
	b.do(0, "tasks", "ann (paused)")
	b.stands(direct, "ann", task.Delivered)
	b.stands(pooled, "@g", task.Queued)
	if runs := b.Read("runs"); runs != "" {
		t.Fatalf("the handler ran: %q", runs)
	}

	listing := b.Start(b.Command("inbox", "list", "--wait", "2m", "--kind", "notification", "--name", "ann"))
	b.do(0, "tell ann Stored")
	b.do(0, "resume @g", "ann resumed", "bob resumed")
	b.do(0, "wait "+direct+" "+pooled)
	listing.Await("Stored")
	if runs := b.Read("runs"); runs != "Direct" {
		t.Errorf("the handler got %q", runs)
	}
}

func TestAWaitHearsOfALaterPause(t *testing.T) {
	b := newBed(t)
	b.known("ann")
	waiting := b.Start(b.Command("ask", "ann", "Review", "--wait", "2m"))
	waiting.Await("this command keeps waiting")
	b.do(0, "pause ann")
	waiting.Await(`"ann" is paused`)
}

func TestForget(t *testing.T) {
	b := newBed(t)
	ann := b.agent("ann")
	b.known("bob", "old")
	b.group("ann")
	b.do(1, "forget ann old", "old forgotten", `"ann" is running`)
	b.do(1, "tell old Hello", "not found")
	b.do(1, "forget", "usage")

	pooled := b.ask("Pooled")
	b.arrives(pooled, "ann")
	b.group("bob")
	owed := strings.TrimSpace(b.Run("ask", "ann", "Owed", "-q"))
	asked := strings.TrimSpace(ann.Do(0, "xfer ask bob Asked -q 2>/dev/null"))
	ann.Kill()
	b.do(1, "forget ann", "2 pending messages and 3 open tasks", "forget ann --force")
	b.wantPending("ann", "Pooled", "Owed")
	b.do(0, "forget ann --force", "ann forgotten")
	b.do(4, "wait "+owed, "declined", "was forgotten")
	b.stands(asked, "bob", task.Cancelled)
	b.stands(pooled, "@g", task.Queued)
	b.do(0, "group list --json", `"members":["bob"]`)
	entries, err := os.ReadDir(string(b.Dir))
	expect.OK(t, err)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "ann") || strings.HasPrefix(entry.Name(), "old") {
			t.Errorf("%s is left", entry.Name())
		}
	}
}

func TestForgetIdle(t *testing.T) {
	b := newBed(t)
	b.Up("runs")
	b.known("old", "mailed")
	b.do(0, "tell mailed Hello")
	b.do(0, "forget --idle 1h", "No name")
	b.do(1, "forget --idle 1ms", "old forgotten", `"mailed" has 1 pending message;`)
	if !b.Dir.Known("runs") || !b.Dir.Known("mailed") || b.Dir.Known("old") {
		t.Errorf("the names are %q", b.Dir.KnownNames())
	}
}
