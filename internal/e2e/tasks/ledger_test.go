package tasks

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/durabletest"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/sqlitetest"
)

// lock holds a lock as a suspended process would, until the test ends.
func (b bed) lock(lock *durable.Lock, err error) {
	expect.OK(b.t, err)
	b.t.Cleanup(lock.Unlock)
}

func TestAHookGivesUpOnALockedInbox(t *testing.T) {
	b := newBed(t)
	s := b.agent("worker")
	b.Run("tell", "worker", "Hello")
	b.lock(durable.LockDir(b.Dir.Inbox("worker") + ".d"))
	// The hook says how long it waited, so the test need not time it.
	out := s.Do(0, `echo '{"hook_event_name":"Stop","session_id":"s"}' | xfer hook --host claude; true`)
	if waited := regexp.MustCompile(`still locked .* after (\S+);`).FindStringSubmatch(out); waited != nil {
		if limit, _ := time.ParseDuration(waited[1]); limit > 2*time.Second {
			t.Errorf("the hook waited for %v", limit)
		}
	} else {
		expect.Contains(t, out, "Hello")
	}
}

func TestMailFlowsWhileAWriterOfTheLedgerIsSuspended(t *testing.T) {
	b := newBed(t)
	worker, s := b.agent("worker"), b.shell()
	ask(s, "worker Before")
	b.lock(durable.LockSigned(b.Dir.Ledger("lock"), time.Minute))
	s.Do(0, "xfer tell worker Hello", "delivered")
	s.Do(0, "xfer send worker /dev/null Do --kind task", "delivered")
	worker.Do(0, "xfer inbox list", "Hello", "Do")
	s.Do(1, "xfer tasks", fmt.Sprint("kill -CONT ", os.Getpid()))
}

func TestTasksCanBeListedWithoutWriteAccess(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	s := b.shell()
	open, late := ask(s, "worker Open"), ask(s, "worker Late --deadline 1ms")
	binary, err := os.ReadFile(b.Binary) // The original is in a private directory.
	expect.OK(t, errors.Join(err, os.WriteFile(b.Path("copy"), binary, 0o700)))

	// A writer dies in the middle of a commit, and leaves a journal that must be rolled back.
	l := upgrade.Open(b.Dir)
	expect.OK(t, l.Sync())
	before := b.Read(".pi/xfer/ledger/ledger.db")
	for at := 0; b.Read(".pi/xfer/ledger/ledger.db") == before; at++ {
		l = upgrade.Open(b.Dir)
		l.VFS = sqlitetest.Register(t, &durabletest.Mortal{Left: at})
		if _, err := l.CloseTask(task.Key{ID: open, From: handoff.Address{Name: "cli"}}, task.Failed, ""); err == nil {
			t.Fatal("the commit was not cut short")
		}
	}

	s.Do(0, "mkdir -m 777 scratch && chmod a+rx . copy && chmod -R a+rX,a-w .pi")
	t.Cleanup(func() { _ = b.Program("chmod", "-R", "u+w", ".pi").Run() })
	cmd := b.Program(b.Path("copy"), "tasks", "--closed")
	if cmd.Env = append(cmd.Env, "TMPDIR="+b.Path("scratch")); os.Getuid() == 0 {
		s.Do(0, "chown -R 65534 .pi")
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	out, err := cmd.CombinedOutput()
	if !regexp.MustCompile(open+` .*delivered(?s:.*)`+late+` .*expired`).Match(out) || err != nil {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestARebuildKeepsOpenTasksAndRunsNoClosedOneAgain(t *testing.T) {
	for _, damage := range []string{"rm ledger.db", "echo nonsense >ledger.db", "dd if=/dev/zero of=ledger.db bs=4096 seek=1 count=9 conv=notrunc"} {
		t.Run(strings.Fields(damage)[0], func(t *testing.T) {
			b := newBed(t)
			config := b.worker("cat >>ran; echo ok", "")
			worker, s := b.Up("worker", config...), b.shell()
			b.known("member")
			s.Do(0, "xfer group add g member")
			asked := map[string]string{}
			for _, word := range []string{"done", "cancelled", "open"} {
				b.Write("doc", word+" ")
				if asked[word] = ask(s, "worker Do --file doc"); word == "done" {
					s.Do(0, "xfer wait "+asked[word])
					worker.Stop()
				}
			}
			s.Do(0, "xfer cancel "+asked["cancelled"])
			pooled := ask(s, "@g Pooled")

			s.Do(0, "(cd .pi/xfer/ledger && "+damage+")")
			s.Do(1, "xfer tasks", "doctor --rebuild")
			s.Do(0, "xfer tell worker Meanwhile")
			s.Do(1, "xfer doctor", "damaged or missing", "doctor --rebuild")
			s.Do(1, "xfer doctor --rebuild", "the tasks and the waiting messages can be read", `"worker" is down, and has 1 open task`)

			b.stands(asked["done"], task.Done, false)
			b.stands(asked["cancelled"], task.Cancelled, false)
			b.Up("worker", config...)
			s.Do(0, "xfer wait --timeout 1m "+asked["open"])
			if ran := b.Read("ran"); ran != "done open " {
				t.Errorf("the worker ran %q", ran)
			}
			b.agent("member").Do(0, "xfer inbox take --wait 1m", pooled, `"name":"cli"`)
		})
	}
}

func TestATaskWithAnUnreadableTimeStopsNothing(t *testing.T) {
	b := newBed(t)
	b.Write(".pi/xfer/worker.inbox.jsonl", `{"id":"edited","from":"lead","to":"worker","transport":"local","received_at":"yesterday","v":1,"kind":"task",`+
		`"sender":{"claimed":"lead","verification":"verified","name":"lead","method":"process"}}`+"\n")
	b.stands("edited", task.Delivered, false)
	b.shell().Do(0, "rm .pi/xfer/ledger/ledger.db && xfer doctor --rebuild; xfer tasks --everyone", "edited")
}
