package teams

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestADeletedQueueFailsItsTasks(t *testing.T) {
	b := newBed(t)
	b.known("ann")
	b.group("ann")
	first, second := b.ask("First of them"), b.ask("Second of them")
	expect.OK(t, b.Program("sh", "-c", `grep -rlF 'of them"' .pi | grep 'queue\|held' | xargs rm`).Run())
	b.stands(first, "@g", task.Failed)
	b.stands(second, "@g", task.Failed)
}

func TestAMemberWhoseCommandIsMissingTakesNothing(t *testing.T) {
	b := newBed(t)
	b.Up("broken", "--config", b.Write("broken.toml", "[handlers.job]\nplugin = 'shell'\nconfig = { command = './missing', reply = true }"))
	b.known("sound")
	b.group("broken", "sound")
	id := b.ask("Review")
	expect.Eventually(t, "the member to look at the task", func() bool { return b.task(id).Note != "" })
	b.worker("sound", "cat")
	b.do(0, "wait --timeout 20s "+id, `"from":"sound"`)
}

func TestAMemberThatFailsEveryTaskComesLast(t *testing.T) {
	b := newBed(t)
	b.worker("bad", "exit 1")
	b.worker("good", "until [ -e go ]; do sleep 0.01; done; cat")
	b.group("bad", "good")
	var ids []string
	for range 20 {
		ids = append(ids, b.ask("Review"))
	}
	failed := func() int { return strings.Count(b.Run("tasks", "--closed", "--json"), `"state":"failed"`) }
	expect.Eventually(t, "three failures", func() bool { return failed() >= 3 })
	b.Write("go", "")
	b.do(4, "wait --timeout 1m "+strings.Join(ids, " "))
	if got := failed(); got != 3 {
		t.Errorf("%d tasks failed, want 3", got)
	}
}
