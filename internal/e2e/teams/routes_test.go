package teams

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestAPluginForwardsToAGroup(t *testing.T) {
	b := newBed(t)
	router := testbed.Build(t, "examples/router", false)
	b.Up("desk", "--config", b.Write("desk.toml", fmt.Sprintf("[handlers.route]\nplugin = [%q]\nverified = true\nconsume = true\nconfig.rules = [{ to = '@g' }]\n", router)))
	ann, bob := b.agent("ann"), b.agent("bob")
	b.group("ann")
	id := strings.TrimSpace(b.Run("ask", "desk", "Review", "-q"))
	expect.Eventually(t, "the copy", func() bool { return len(b.Pending("ann")) > 0 })
	copied := b.Pending("ann")[0].ID
	b.group("bob")
	ann.Do(0, "xfer reply "+copied+" 'Not mine' --status declined")
	b.arrives(copied, "bob")
	bob.Do(0, "xfer reply "+copied+" 'Which branch?' --status needs-input")
	b.do(5, "wait "+id, "Which branch?")
	b.do(0, "tell desk Main --re "+id)
	bob.Do(0, "xfer inbox take --wait 1m", "Main")
	bob.Do(0, "xfer reply "+copied+" Fine")
	expect.Eventually(t, "the answer", func() bool { return b.task(id).State == task.Done })
	b.wantPending("ann")

	b.do(0, "tell desk Frozen")
	ann.Do(0, "xfer inbox take --wait 1m", "Frozen")
	bob.Do(0, "xfer inbox take --wait 1m", "Frozen")
}

func TestAnIdleMemberComesFirst(t *testing.T) {
	b := newBed(t)
	host := identity.ThisProcess()
	names := []string{"idle", "busy", "plain"}
	for _, name := range names {
		b.Up(name)
	}
	expect.OK(t, activity.Set(b.Dir, "idle", host, activity.Idle))
	expect.OK(t, activity.Set(b.Dir, "busy", host, activity.Busy))
	b.group(names...)
	for _, want := range names {
		if got := b.arrives(b.ask("Review"), names...); got != want {
			t.Fatalf("%s got the task, while %s was free", got, want)
		}
	}
}

func TestASuspendedMemberDoesNotStopThePool(t *testing.T) {
	b := newBed(t)
	idle := b.Up("idle")
	b.Up("other")
	expect.OK(t, activity.Set(b.Dir, "idle", identity.ThisProcess(), activity.Idle))
	b.group("idle", "other")
	b.Suspend(idle.PID())
	b.arrives(b.ask("Review"), "other")
}

func TestAMemberLeavesATaskThatItsHandlersWouldNotRun(t *testing.T) {
	b := newBed(t)
	const config = "[handlers.job]\nplugin = 'shell'\nconsume = true\nfrom = [%q]\nconfig.command = 'true'\n"
	b.Up("ann", "--config", b.Write("ann.toml", fmt.Sprintf(config, "lead")))
	b.group("ann")
	id := b.ask("From cli")
	b.do(0, "ask @g Later --name lead --wait 2m")
	if got := b.task(id); got.To != "@g" || !strings.Contains(got.Note, `"ann" leaves it to others, since job has from = ["lead"]`) {
		t.Errorf("got %+v", got)
	}
	b.Write("ann.toml", fmt.Sprintf(config, "cli"))
	b.do(0, "reload ann")
	b.do(0, "wait "+id)
}

func TestAMemberWithNoRoomPassesATaskOn(t *testing.T) {
	b := newBed(t)
	b.Up("ann", "--config", b.Write("ann.toml", "max_pending_mib = 1\n"))
	b.group("ann")
	b.want(4, strings.Repeat("x", 1<<20), []string{"ask", "@g", "Large", "--file", "-", "--wait", "2m"}, "failed", "could not store it")
}
