package tasks

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// age makes every file in the directory look older by a number of days.
func (b bed) age(days int) {
	then := time.Now().AddDate(0, 0, -days)
	expect.OK(b.t, filepath.WalkDir(string(b.Dir), func(path string, _ fs.DirEntry, err error) error {
		return durable.IgnoreMissing(cmp.Or(err, os.Chtimes(path, then, then))) // Retention may just have deleted it.
	}))
}

func TestACancelledTaskNeverRunsHoweverLateItsWorkerReturns(t *testing.T) {
	b := newBed(t)
	config := b.worker("cat >>ran; echo ok", "retention = '1s'")
	brief := []string{"--config", b.Write("brief.toml", "retention = '1s'")}
	b.known("worker", config...)
	lead, other := b.agent("lead", brief...), b.agent("other", brief...)
	b.Write("doc", "unwanted")
	lead.Do(0, "xfer cancel "+ask(lead, "worker Unwanted --file doc"))

	// Once a task that closed later has been deleted, the cancelled one is past its retention too.
	later := ask(lead, "other Later")
	other.Do(0, "xfer reply "+later+" Done")
	lead.Do(0, "xfer wait "+later)
	expect.Eventually(t, "retention to delete a task", func() bool {
		b.age(8)
		lead.Do(0, "xfer tell other Hello")
		other.Do(0, "xfer inbox take")
		return b.task(later).ID == ""
	})

	b.Up("worker", config...)
	b.Write("doc", "wanted")
	lead.Do(0, "xfer ask worker Wanted --file doc --wait 1m")
	if ran := b.Read("ran"); ran != "wanted" {
		t.Errorf("the worker ran %q", ran)
	}
}

func TestAKeyIsNewAgainOnceItsAskerIsForgotten(t *testing.T) {
	b := newBed(t)
	b.Up("worker", b.worker("echo run >>runs; wc -l <runs", "")...)
	s := b.shell()
	const line = "xfer ask worker Count --key K --name ci --wait 1m --raw"
	s.Do(0, line, "1")
	s.Do(0, line, "1")
	s.Do(0, "xfer forget ci")
	s.Do(0, line+" 2>/dev/null", "2")
}

func TestTheDeletedInboxOfANameThatIsDownFailsItsTasks(t *testing.T) {
	for _, pattern := range []string{"worker.inbox.jsonl", "worker.inbox.jsonl*"} {
		t.Run(pattern, func(t *testing.T) {
			b := newBed(t)
			b.known("worker")
			s := b.shell()
			id := ask(s, "worker Do")
			s.Do(0, "rm -r .pi/xfer/"+pattern)
			b.stands(id, task.Failed, false)
		})
	}
}

func TestStatusAgreesWithTheInboxOnAnOverdueTask(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	ask(b.shell(), "worker Do --deadline 300ms")
	expect.Eventually(t, "the deadline", func() bool { return b.Try("", "inbox", "list", "--name", "worker").Stdout == "" })
	expect.Contains(t, b.Try("", "status", "worker", "--json").Stdout, `"pending":0,`)
}

func TestRetentionRunsForANameThatNeverHasADaemon(t *testing.T) {
	b := newBed(t)
	s := b.shell()
	s.Do(0, "xfer up --name cron -- true")
	old := strings.TrimSpace(s.Do(0, "xfer tell cron Old -q 2>/dev/null"))
	s.Do(0, "xfer inbox take --name cron", "Old")
	b.age(8)
	s.Do(0, "xfer tell cron New")
	s.Do(0, "xfer inbox take --name cron", "New")
	s.Do(1, "xfer inbox show --name cron "+old, "no message")
}

func TestTheNextSendClearsTheDocumentOfOneThatWasKilled(t *testing.T) {
	b := newBed(t)
	stuck := b.Up("stuck")
	b.Up("worker")
	b.Write("large", strings.Repeat("a secret\n", 300_000))
	left := func() string {
		out, _ := b.Program("sh", "-c", `grep -rl secret "$TMPDIR"`).Output()
		return string(out)
	}
	b.Suspend(stuck.PID())
	sender := b.Start(b.Command("send", "stuck", "large", "Read", "--kind", "task"))
	expect.Eventually(t, "the document's file", func() bool { return strings.Contains(left(), ".md") })
	sender.Kill()
	b.Run("ask", "worker", "Read", "--file", "large")
	if files := left(); strings.Contains(files, ".md") {
		t.Errorf("these are left:\n%s", files)
	}
}
