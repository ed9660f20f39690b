package handlers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// refused checks that a command fails, and says each of parts.
func (b *bed) refused(command string, parts ...string) {
	b.t.Helper()
	r := b.Try("", strings.Fields(command)...)
	if expect.Contains(b.t, r.Stderr, parts...); r.Status == 0 {
		b.t.Errorf("%s succeeded", command)
	}
}

func TestReloadAndDown(t *testing.T) {
	b := start(t, "")
	b.Up("other")
	b.configure("[handlers.new]\nplugin = PROBE")
	b.Run("reload", "worker")
	b.configure("[handlers.new]\nplugin = PROBE\ntimeot = '1s'")
	b.refused("reload worker", "the old config stays", "timeot")
	version := strings.Fields(b.Run("version"))[1]
	expect.Contains(t, b.Run("status", "worker"), "\nnew ", "reload failed", " "+version+"\n")

	b.refused("down", "--name")
	b.refused("down wroker", `"worker"`)
	b.refused("down worker --name other", "give one name")
	expect.Contains(t, b.Run("down", "worker"), `stopped "worker"`)
	b.Up("worker") // The name is free at once.
	if status := b.daemon.Wait(); status != 0 {
		t.Errorf("the daemon's exit status is %d", status)
	}
	b.Run("down", "other")
	expect.Contains(t, b.Run("down", "other"), "already down")
	b.refused("reload other", `no daemon "other" is running`)
}

func TestDownLeavesTheDaemonOfACommandAlone(t *testing.T) {
	b := newBed(t)
	cmd := b.Command("up", "--name", "lead", "--", "sh", "-c", "echo started; cat")
	stdin, err := cmd.StdinPipe()
	expect.OK(t, err)
	defer stdin.Close()
	b.Start(cmd).Await("started")
	b.refused("down lead", "ends with it")
	b.Run("reload", "lead")
}

func TestAReleasedDaemonIsToldFromOurs(t *testing.T) {
	b := newBed(t)
	old := b.With(testbed.V1.Binary(t)).Up("worker")
	expect.Contains(t, b.Run("status", "worker"), "an older one", "restart the daemon")
	b.refused("down", fmt.Sprint("kill ", old.PID()))
	b.refused("reload", fmt.Sprint("kill -HUP ", old.PID()))
}

func TestDrop(t *testing.T) {
	b := start(t, "[handlers.job]\nplugin = 'shell'\nconfig = { command = 'false', retry_on = [] }")
	b.send("unwanted", "s")
	b.send("wanted", "s")
	b.settled("job")
	b.refused("handlers drop unwanted typo", `"typo"`, "handlers list --dead")
	expect.Contains(t, b.Run("handlers", "drop", "unwanted"), "1 dropped")
	expect.Contains(t, b.Run("trace", "unwanted"), "dropped")
	if dead := rows[store.DeadJob](b, "handlers", "list", "--dead"); len(dead) != 1 || dead[0].ID != "wanted" {
		t.Errorf("dead: %+v", dead)
	}
	b.Run("handlers", "drop", "--all")
	if out := b.Try("", "doctor").Stdout; strings.Contains(out, "handlers retry") || b.pending() != "unwanted wanted" {
		t.Errorf("pending: %q; doctor says:\n%s", b.pending(), out)
	}
}
