// Package strain_test runs the real binary while its surroundings turn against
// it: its files are removed, its log is not read, its terminal closes.
package strain_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func send(t *testing.T, b *testbed.Bed, to, id string) {
	t.Helper()
	_, err := b.Call(to, testbed.Notify(id, "", "body"))
	expect.OK(t, err)
}

func awaitIn(t *testing.T, b *testbed.Bed, file, text string) {
	t.Helper()
	expect.Eventually(t, fmt.Sprintf("%q in %s", text, file), func() bool { return strings.Contains(b.Read(file), text) })
}

func awaitServing(t *testing.T, b *testbed.Bed, name string) {
	t.Helper()
	expect.Eventually(t, name+" to serve", func() bool { return b.Try("", "status", "--name", name).Status == 0 })
}

const copyingHandler = `handlers.copy = { plugin = "shell", config.command = ["sh", "-c", "cat >>copied"] }` + "\n"

func TestMetadataIsPublishedAgain(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	b.Up("a")
	b.Up("b")
	b.Run("attach", "--name", "a")
	b.Run("describe", "--name", "a", "Reviews Go")
	const file = ".pi/xfer/a.json"
	published := b.Read(file)
	for harm, do := range map[string]func() error{
		"removed":  func() error { return os.Remove(b.Path(file)) },
		"emptied":  func() error { return os.Truncate(b.Path(file), 0) },
		"replaced": func() error { return os.Rename(b.Write("old.json", `{"pid":1}`), b.Path(file)) },
	} {
		expect.OK(t, do())
		expect.Eventually(t, "the metadata, which was "+harm, func() bool { return b.Read(file) == published })
		b.Run("status", "--name", "a")
		b.Run("send", "b", "-", harm, "--kind", "task", "--from", "a")
		expect.Contains(t, b.Run("inbox", "take", "--name", "b"), `"method":"callback"`)
	}
}

func TestALogThatNobodyReadsStallsNothing(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	config := b.Write("c.toml", copyingHandler+`handlers.loud = { plugin = "shell", config.command = "./loud" }`)
	// A run logs at most 200 lines. Three such runs are thrice what the pipe and the queue hold.
	b.Write("loud", "#!/bin/sh\nyes $(printf %0900d 0) | head -n 200 >&2\ncat >>shouted\n")
	log, w, err := os.Pipe()
	expect.OK(t, err)
	defer log.Close()
	cmd := b.Command("up", "--name", "a", "--config", config, "--log-json", "--log-level", "debug")
	cmd.Stderr = w
	daemon := b.Start(cmd)
	w.Close()
	daemon.Await(`"inbox":`)

	for _, id := range []string{"first", "second", "third"} {
		send(t, b, "a", id)
		awaitIn(t, b, "shouted", id)
		awaitIn(t, b, "copied", id)
	}

	expect.OK(t, log.SetReadDeadline(time.Now().Add(time.Minute)))
	var entry struct{ Lines int }
	for lines := bufio.NewScanner(log); entry.Lines == 0; {
		if !lines.Scan() {
			t.Fatalf("the log does not count what it dropped: %v", lines.Err())
		}
		expect.OK(t, json.Unmarshal(lines.Bytes(), &entry))
	}
	daemon.Stop()
}

func TestADaemonWhoseOutputIsFullReloadsAndStops(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	r, w, err := os.Pipe()
	expect.OK(t, err)
	defer r.Close()
	defer w.Close()
	expect.OK(t, w.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	_, err = w.Write(make([]byte, 4<<20))
	expect.Error(t, err, "timeout")
	cmd := b.Command("up", "--name", "a", "--config", b.Write("c.toml", ""))
	cmd.Stdout, cmd.Stderr = w, w
	daemon := b.Start(cmd)
	awaitServing(t, b, "a")
	wantReload(t, b, daemon.PID())
	daemon.Stop()
}

// wantReload checks that SIGHUP gives the daemon "a" a handler from c.toml, and
// that the handler runs.
func wantReload(t *testing.T, b *testbed.Bed, pid int) {
	t.Helper()
	b.Write("c.toml", copyingHandler)
	expect.OK(t, syscall.Kill(pid, syscall.SIGHUP))
	expect.Eventually(t, "the reload", func() bool { return strings.Contains(b.Run("status", "--name", "a", "--json"), `"copy"`) })
	send(t, b, "a", "reloaded")
	awaitIn(t, b, "copied", "reloaded")
}

func TestBuiltinPluginsOutliveAnUpgrade(t *testing.T) {
	for _, startedAs := range []string{"bin/x", "v1/x"} {
		t.Run(startedAs, func(t *testing.T) {
			if startedAs == "v1/x" && runtime.GOOS != "linux" {
				t.Skip("only Linux can run a removed program again")
			}
			t.Parallel()
			b := testbed.New(t)
			shell := func(script string) { expect.OK(t, b.Program("sh", "-ec", script, b.Binary).Run()) }
			shell(`mkdir bin v1 v2; cp "$0" v1/x; cp "$0" v2/x; ln -s ../v1/x bin/x`)
			daemon := b.Start(b.Program(b.Path(startedAs), "up", "--name", "a", "--config", b.Write("c.toml", "")))
			daemon.Await("inbox: ")
			shell(`ln -sf ../v2/x bin/x; rm -r v1`)
			wantReload(t, b, daemon.PID())
		})
	}
}
