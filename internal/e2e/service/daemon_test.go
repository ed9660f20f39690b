package service

import (
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestTheLogIsBounded(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	const name = ".pi/xfer/w.state/daemon.log"
	log, err := b.Dir.OpenLog("w")
	expect.OK(t, err)
	defer log.Close()
	fill := func(lastLine string) {
		_, err := log.WriteString(strings.Repeat("line\n", durable.MaxLog/5) + lastLine + "\n")
		expect.OK(t, err)
	}
	trimmed := func(lastLine string) {
		t.Helper()
		expect.Eventually(t, "the log to be trimmed "+lastLine, func() bool {
			info, err := os.Stat(log.Name())
			return err == nil && info.Size() < durable.MaxLog/2 && strings.Contains(b.Read(name+".1"), lastLine)
		})
		if size := len(b.Read(name + ".1")); size > durable.MaxLog {
			t.Errorf("the older log has %d bytes", size)
		}
	}

	fill("by a start that fails")
	b.Try("", "up", "--name", "w", "--config", "missing.toml")
	trimmed("by a start that fails")

	// As a service manager starts it.
	cmd := b.Command("up", "--name", "w", "--on-handoff", "head -c 11000000 /dev/zero; echo after a hook")
	cmd.Stdout, cmd.Stderr = log, log
	daemon := b.Start(cmd)
	expect.Eventually(t, "the daemon", func() bool { return strings.Contains(b.Read(name), "on-handoff: ") })
	fill("by a line")
	b.Run("reload", "w")
	trimmed("by a line")
	b.Run("tell", "w", "Hi")
	trimmed("after a hook")
	daemon.Stop()

	fill("under a command")
	b.Run("up", "--name", "w", "--", "true")
	trimmed("under a command")
}

func TestStatusShowsTheDaemonsVersion(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("new")
	b.Run("tasks")
	b.With(testbed.V1.Binary(t)).Up("old")
	if out := b.Run("status", "new"); !strings.Contains(out, "\nversion ") || strings.Contains(out, "restart") {
		t.Errorf("of this version:\n%s", out)
	}
	expect.Contains(t, b.Run("status", "old"), "an older one, but this command is", "restart the daemon")
}
