package inbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func send(t *testing.T, bed *testbed.Bed, name string, ids ...string) {
	t.Helper()
	for _, id := range ids {
		_, err := bed.Call(name, testbed.Notify(id, "", id+"\n"))
		expect.OK(t, err)
	}
}

func wantPending(t *testing.T, bed *testbed.Bed, want string) {
	t.Helper()
	var ids []string
	for _, r := range bed.Pending("a") {
		ids = append(ids, r.ID)
	}
	if got := strings.Join(ids, " "); got != want {
		t.Errorf("pending: got %q, want %q", got, want)
	}
}

// logging returns a config whose handler h adds each document, which is
// its Handoff's id, to the file "handled".
func logging(bed *testbed.Bed) string {
	script := bed.Write("log.sh", "#!/bin/sh\ncat >> "+bed.Path("handled")+"\n")
	return bed.Write("logging.toml", fmt.Sprintf("[handlers.h]\nplugin = 'shell'\nconfig = { command = [%q], stdin = 'document' }\n", script))
}

func awaitHandled(t *testing.T, bed *testbed.Bed, id string) {
	t.Helper()
	expect.Eventually(t, "the handler to get "+id, func() bool { return strings.Contains("\n"+bed.Read("handled"), "\n"+id+"\n") })
}

// filing returns the config of a handler that files each Handoff at path.
func filing(handler, path string) string {
	return fmt.Sprintf("[handlers.%s]\nplugin = 'inbox'\nconfig = { path = %q }\n", handler, path)
}

// age makes everything in an Inbox's folder some days old.
func age(t *testing.T, inbox string, days int) {
	t.Helper()
	files, _ := filepath.Glob(inbox + ".d/*")
	for _, file := range files {
		expect.OK(t, os.Chtimes(file, time.Time{}, time.Now().AddDate(0, 0, -days)))
	}
}

func TestDeletedUnderAHandlerThatCannotStart(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	broken := bed.Write("broken.toml", fmt.Sprintf("[handlers.h]\nplugin = [%q]\n", bed.Write("broken", "#!/bin/sh\nexit 1\n")))
	daemon := bed.Up("a", "--config", broken)
	send(t, bed, "a", "m1")
	bed.Remove(bed.Dir.Inbox("a"), bed.Dir.Inbox("a")+".d")
	send(t, bed, "a", "m2")
	daemon.Kill()

	bed.Up("a", "--config", logging(bed))
	send(t, bed, "a", "m3")
	awaitHandled(t, bed, "m3")
	if got := bed.Read("handled"); got != "m2\nm3\n" {
		t.Errorf("handled %q", got)
	}
}

func TestWhatABackupLacksCanBeSentAgain(t *testing.T) {
	t.Parallel()
	for name, restore := range map[string]string{
		"removed and copied": `rm -r "$1" "$1.d" && cp -Rp backup/* "${1%/*}"`,
		"copied over":        `cp -Rp backup/* "${1%/*}"`,
		"the file alone":     `mv backup/*.jsonl "$1"`,
	} {
		t.Run(name, func(t *testing.T) {
			bed := testbed.New(t)
			shell := func(script string) {
				if out, err := bed.Program("sh", "-c", script, "sh", bed.Dir.Inbox("a")).CombinedOutput(); err != nil {
					t.Fatalf("%v: %s", err, out)
				}
			}
			bed.Up("a")
			send(t, bed, "a", "m1")
			shell(`mkdir backup && cp -Rp "$1" "$1.d" backup`)
			send(t, bed, "a", "m2")
			shell(restore)
			send(t, bed, "a", "m2", "m1")
			wantPending(t, bed, "m1 m2")
		})
	}
}

func TestWhatCanNeverFitIsRefusedForGood(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Up("a", "--config", bed.Write("small.toml", "max_pending_mib = 1\n"))
	refusal := func(id string, size int) *handoff.Refusal {
		frame := testbed.Notify(id, "", "")
		frame.Document, frame.File = nil, bed.Write(id, strings.Repeat("x", size))
		_, err := bed.Call("a", frame)
		r, _ := errors.AsType[*handoff.Refusal](err)
		return r
	}
	if r := refusal("huge", 2<<20); r == nil || r.Temporary {
		t.Errorf("2 MiB: %#v", r)
	}
	if first, second := refusal("first", 600<<10), refusal("second", 600<<10); first != nil || second == nil || !second.Temporary {
		t.Errorf("600 KiB, twice: %#v, %#v", first, second)
	}
	wantPending(t, bed, "first")
}

func TestAnotherWritersAppendRunsTheHandler(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Up("b", "--config", logging(bed))
	bed.Up("a", "--config", bed.Write("a.toml", filing("b", bed.Dir.Inbox("b"))))
	for _, id := range []string{"into a new file", "into the same file", "after a take"} {
		if id == "after a take" {
			bed.Run("inbox", "take", "--name", "b")
		}
		send(t, bed, "a", id)
		awaitHandled(t, bed, id)
	}
}

func TestTheOwnersRetentionHolds(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	owner := bed.Up("b", "--config", bed.Write("b.toml", "retention = '30d'\n"))
	send(t, bed, "b", "old")
	owned, plain := bed.Dir.Inbox("b"), bed.Write("plain.jsonl", bed.Read(".pi/xfer/b.inbox.jsonl"))
	for _, inbox := range []string{owned, plain} {
		bed.Run("inbox", "take", "--inbox", inbox)
		age(t, inbox, 10)
	}
	owner.Stop()

	daemon := bed.Up("a", "--config", bed.Write("a.toml", filing("owned", owned)+filing("plain", plain)))
	send(t, bed, "a", "new")
	expect.Eventually(t, "the plugin to fill one Inbox, and sweep the one that has no owner", func() bool {
		return len(bed.Pending("b")) == 1 && bed.Try("", "inbox", "show", "old", "--inbox", plain).Status != 0
	})
	daemon.Stop()
	expect.Contains(t, bed.Run("inbox", "show", "old", "--inbox", owned), "about old")
}

// Today's take packs old segments. Neither daemon may then run a handler twice,
// and both releases must agree on what is pending.
func TestPacksBesideTheLastRelease(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	old := bed.With(testbed.V1.Binary(t))
	daemon, want := old.Up("a", "--config", logging(bed)), ""
	for i := range 26 {
		id := fmt.Sprint("m", i)
		send(t, bed, "a", id)
		awaitHandled(t, bed, id)
		expect.Contains(t, bed.Run("inbox", "take"), "about "+id)
		want += id + "\n"
	}
	if packs, _ := filepath.Glob(bed.Dir.Inbox("a") + ".d/packed/*"); len(packs) == 0 {
		t.Fatal("nothing was packed")
	}
	expect.Contains(t, bed.Run("trace", "m1"), "done", "taken")
	bed.Run("inbox", "restore", "m1")
	old.Run("inbox", "restore", "m20")
	for i, release := range []*testbed.Bed{old, bed} {
		daemon.Stop()
		daemon = release.Up("a", "--config", logging(bed))
		id := fmt.Sprint("restart", i)
		send(t, bed, "a", "m2", id) // the first is a duplicate
		awaitHandled(t, bed, id)
		want += id + "\n"
	}
	if got := bed.Read("handled"); got != want {
		t.Errorf("handled %q", got)
	}
	wantPending(t, bed, "m1 m20 restart0 restart1")
	if got := old.Run("inbox", "take"); strings.Count(got, "\n") != 4 {
		t.Errorf("the last release took %s", got)
	}
	wantPending(t, bed, "")
}
