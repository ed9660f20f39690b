package tasks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestEightShellsEachGetTheirOwnAnswer(t *testing.T) {
	b := newBed(t)
	b.Up("worker", b.worker("cat", "")...)
	s := b.shell()
	s.Do(0, `for n in 1 2 3 4 5 6 7 8; do
		printf 'diff %s\r\n kind: Task\n\n' $n >in$n
		cat in$n | xfer ask worker Review --file - --wait 2m --raw >out$n 2>err$n || cat err$n &
	done; wait`)
	s.Do(0, `for n in 1 2 3 4 5 6 7 8; do cmp in$n out$n || exit; done; cat err1`, " delivered\n", "verified (process)  worker")
	b.wantPending("cli")
	expect.Contains(t, b.Run("inbox", "show", strings.Fields(b.Read("err1"))[0]), `"name":"cli","method":"borrowed"`)
}

func TestATaskOutlivesBothItsAgents(t *testing.T) {
	b := newBed(t)
	lead, worker := b.agent("lead"), b.agent("worker")
	id := ask(lead, "worker Check the token")
	b.stands(id, task.Delivered, true)
	lead.Kill()
	worker.Do(0, "xfer inbox take", id)
	worker.Kill()
	b.stands(id, task.Taken, false)

	worker = b.agent("worker")
	worker.Do(0, "xfer tasks", id, "taken")
	worker.Do(0, "xfer reply "+id[len(id)-6:]+" 'Which branch?' --status needs-input", " delivered", `"lead" is not running`)
	b.stands(id, task.NeedsInput, true)
	lead = b.agent("lead")
	lead.Do(5, "xfer wait "+id, "Which branch?", "--re "+id)
	lead.Do(0, "xfer tell worker Use release/2 --re "+id)
	b.stands(id, task.Working, true)
	lead.Kill()

	worker.Do(0, "xfer reply "+id+" 'Half way' --status working")
	b.awaitNote(id, "Half way")
	b.wantPending("lead")
	worker.Do(0, "echo fine | xfer reply "+id+" 'All good' --file -")
	b.stands(id, task.Done, true)
	worker.Do(0, "xfer reply "+id+" 'Not so' --status failed", "already closed as done")

	lead = b.agent("lead")
	first := lead.Do(0, "xfer wait "+id, `"summary":"All good"`, `"status":"done"`, `"name":"worker","method":"descendant"`)
	if again := lead.Do(0, "xfer wait "+id); again != first {
		t.Errorf("a second wait printed %q, and the first %q", again, first)
	}
	b.wantPending("lead", "Not so")
	second := ask(lead, "worker And the tests --re "+id)
	thread := lead.Do(0, "xfer thread "+second+" | grep '^│ .'")
	if want := "│ Check the token\n│ Which branch?\n│ Use release/2\n│ Half way\n│ All good\n│ fine\n│ Not so\n│ And the tests\n"; thread != want {
		t.Errorf("the thread is:\n%s", thread)
	}
	lead.Do(0, "xfer trace "+id, "sent", "stored", "taken", "done: All good")
}

func TestReplyingToAQuestionFollowsTheTaskUp(t *testing.T) {
	b := newBed(t)
	lead, worker := b.agent("lead"), b.agent("worker")
	id := ask(lead, "worker Fix it")
	question := strings.TrimSpace(worker.Do(0, "xfer reply -q "+id+" 'Which one?' --status needs-input"))
	b.wantPending("worker")
	lead.Do(1, "xfer reply "+id+" Both", "--re "+id)
	lead.Do(0, "xfer reply "+question+" Both")
	b.stands(id, task.Working, true)
	worker.Do(0, "xfer tell lead 'Still at it' --re "+id)
	b.stands(id, task.Working, true)
}

func TestAnAnswerToTheWrongNameSaysThatTheQuestionStands(t *testing.T) {
	b := newBed(t)
	b.known("other")
	lead, worker := b.agent("lead"), b.agent("worker")
	id := ask(lead, "worker Fix it")
	worker.Do(0, "xfer reply "+id+" 'Which one?' --status needs-input")
	for _, verb := range []string{"tell", "ask"} {
		lead.Do(0, "xfer "+verb+" other Both --re "+id, "still needs input", "tell worker TEXT --re "+id)
	}
	b.stands(id, task.NeedsInput, true)
	if got := lead.Do(0, "xfer tell worker Both --re "+id); strings.Contains(got, "needs input") {
		t.Errorf("the right answer printed %q", got)
	}
}

func TestListShowsAHandlerAtWork(t *testing.T) {
	b := newBed(t)
	worker := b.Up("worker", b.worker(`echo $$ >"$HOME/$(cat)"; exec sleep 600`, "")...)
	begin := func(file string) (id string) {
		id = strings.TrimSpace(b.Run("ask", "-q", "worker", "Work", "--file", b.Write("task", file)))
		expect.ReadPID(t, b.Path(file))
		return id
	}
	busy := func() bool { return strings.Contains(b.Run("list", "--json"), `"activity":"busy"`) }

	id := begin("first")
	expect.Contains(t, b.Run("list"), "  busy  ")
	b.Run("cancel", id)
	expect.Eventually(t, "the worker to be free", func() bool { return !busy() })

	begin("second")
	if worker.Kill(); busy() {
		t.Error("a killed daemon is busy")
	}
}

func TestCancel(t *testing.T) {
	b := newBed(t)
	lead, worker, owner := b.agent("lead"), b.agent("worker"), b.shell()
	unseen := ask(lead, "worker One")
	lead.Do(0, "xfer cancel "+unseen, unseen+" cancelled")
	b.wantPending("worker")
	lead.Do(4, "xfer wait "+unseen, "its asker withdrew it")

	taken := ask(lead, "worker Two")
	worker.Do(0, "xfer inbox take")
	worker.Do(1, "xfer cancel "+taken, "only its asker")
	worker.Do(1, "xfer cancel --force "+taken, "only its asker")
	owner.Do(1, "xfer cancel "+taken, "cancel --force")
	owner.Do(1, "xfer cancel --name lead "+taken, "cannot be borrowed")
	b.stands(taken, task.Taken, true)
	lead.Do(0, "xfer cancel "+taken)
	worker.Do(0, "xfer inbox take --from lead", `"reply_to":"`+taken, `"status":"cancelled"`)
	worker.Do(0, "xfer reply "+taken+" Late", "already closed as cancelled")
	lead.Do(0, "xfer inbox take", "Late")

	forced := ask(lead, "worker Three")
	owner.Do(0, "xfer cancel --force "+forced)
	lead.Do(4, "xfer wait "+forced, `\"cli\" cancelled it`)
	worker.Do(0, "xfer inbox take", `\"cli\" cancelled it`)
}

func TestAWithdrawnTasksCommandIsKilled(t *testing.T) {
	b := newBed(t)
	b.Up("worker", b.worker(`sleep 600 & echo $! >"$HOME/$(cat)"; wait`, "")...)
	s := b.shell()
	b.Write("one", "cancelled")
	id := ask(s, "worker Sleep --file one")
	pid := expect.ReadPID(t, b.Path("cancelled"))
	b.stands(id, task.Taken, true)
	s.Do(0, "xfer cancel "+id)
	expect.WaitGone(t, pid)
	expect.Eventually(t, "the handler to consume the notice", func() bool { return len(b.Pending("worker")) == 0 })

	// Package mailbox tests an attempt that is under way at its deadline, on a fake clock.
	s.Do(4, "xfer ask worker Sleep --deadline 1ms --wait 2m", `"status":"expired"`)
}

func TestAWithdrawnTasksChildrenMayCleanUp(t *testing.T) {
	// The child outlasts its SIGTERM, and its parent does not.
	const script = `sh -c 'cd; exec 3>cleaned; trap "echo yes >&3" TERM; echo $$ >pid; sleep 600 & wait; exec sleep 600'; :`
	for _, way := range []string{"shell", "--on-handoff"} {
		t.Run(way, func(t *testing.T) {
			b := newBed(t)
			args := []string{way, script}
			if way == "shell" {
				args = b.worker(script, "")
			}
			b.Up("worker", args...)
			id := ask(b.shell(), "worker Sleep")
			child := expect.ReadPID(t, b.Path("pid"))
			b.Run("cancel", id)
			expect.WaitGone(t, child)
			expect.Contains(t, b.Read("cleaned"), "yes")
		})
	}
}

func TestATaskExpiresWithNoDaemonRunning(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	s := b.shell()
	id := ask(s, "worker Soon --deadline 1ms")
	s.Do(4, "xfer wait "+id, `"status":"expired"`, `"method":"ledger"`)
	b.wantPending("worker")
	b.stands(id, task.Expired, false)
}

func TestADaemonTellsItsIdleAgentOfADeadline(t *testing.T) {
	b := newBed(t)
	b.known("away")
	lead, worker := b.agent("lead"), b.agent("worker")
	// The result is the same whether or not these deadlines pass during the send.
	ask(lead, "away Soon --deadline 200ms")
	overdue := ask(b.shell(), "worker Soon --deadline 200ms")
	for _, name := range []string{"lead", "cli"} { // Pending reads no task
		expect.Eventually(t, "a notice for "+name, func() bool { return len(b.Pending(name)) == 1 })
	}
	worker.Do(1, "xfer inbox restore "+overdue, "has expired")
}

func TestASilentTaskExpiresAndRetentionSparesAnOpenOne(t *testing.T) {
	b := newBed(t)
	lead := b.agent("lead")
	worker := b.agent("worker", "--config", b.Write("short.toml", `retention = "1s"`))
	unread := ask(lead, "worker Unread")
	silent := ask(lead, "worker Silent")
	worker.Do(0, "xfer reply "+silent+" Begun --status working")
	lead.Do(4, "xfer wait "+silent, "nothing was heard")
	b.stands(unread, task.Delivered, true)
}

func TestAHandlerThatGivesUpFailsTheTask(t *testing.T) {
	b := newBed(t)
	b.Up("worker", b.worker("echo no such branch >&2; exit 9", "")...)
	s := b.shell()
	s.Do(4, "xfer ask worker Build --wait 2m --raw >out", "no such branch", "exit status 9")
	if b.Read("out") != "" {
		t.Errorf("--raw printed a failure: %q", b.Read("out"))
	}
	// One that send gave gets only what the handler itself replies.
	b.agent("lead").Do(3, "xfer send worker /dev/null Build --kind task --wait-reply 1s")
}

func TestHandlersThatSendNoReply(t *testing.T) {
	b := newBed(t)
	b.Up("worker", "--config", b.Write("w.toml", "[handlers.job]\nplugin = 'shell'\nfrom = 'lead'\nconsume = true\nconfig.command = 'true'"))
	s := b.shell()
	s.Do(0, "xfer ask worker File --name lead --wait 2m", `"status":"done"`)
	id := ask(s, "worker File")
	b.awaitNote(id, "no handler will run it")
	s.Do(0, "xfer trace "+id, "no handler will run it")
}

func TestAForgedReplyClosesNothing(t *testing.T) {
	b := newBed(t)
	lead, other, forger := b.agent("lead"), b.agent("other"), b.shell()
	b.Up("worker")
	id, lenient := ask(lead, "worker Deploy"), ask(lead, "worker Anybody --any-sender")
	forger.Do(0, "xfer send lead /dev/null forged --kind notification --from worker --reply-to "+id, "unverified")
	forger.Do(0, "xfer reply "+id+" /dev/null forged --name worker --status failed", "unverified")
	forger.Do(1, "xfer reply "+id+" forged --name worker", "cannot be borrowed")
	forger.Do(1, "xfer reply "+id+" /dev/null forged --name worker --status working", "cannot be borrowed")
	other.Do(0, "xfer send lead /dev/null meddling --kind notification --reply-to "+id)
	lead.Do(3, "xfer wait --timeout 100ms "+id, id+" is delivered")
	b.wantPending("lead", "forged", "forged", "meddling")

	forger.Do(0, "xfer send lead /dev/null somebody --kind notification --reply-to "+lenient)
	lead.Do(0, "xfer wait "+lenient, "somebody")
}

func TestWaitStatuses(t *testing.T) {
	b := newBed(t)
	lead, worker := b.agent("lead"), b.agent("worker")
	ids := map[string]string{"open": ask(lead, "worker open")}
	for _, status := range []string{"done", "declined", "needs-input"} {
		ids[status] = ask(lead, "worker "+status)
		worker.Do(0, "xfer reply "+ids[status]+" So --status "+status)
	}
	for line, status := range map[string]int{
		"done": 0, "done open": 3, "done open --any": 0, "open declined": 4, "declined needs-input open": 5,
	} {
		for name, id := range ids {
			line = strings.Replace(line, name, id, 1)
		}
		lead.Do(status, "xfer wait --timeout 200ms "+line)
	}
}

func TestAWaitSaysWhenItsPeerStops(t *testing.T) {
	b := newBed(t)
	worker := b.agent("worker")
	waiter := b.Start(b.Command("ask", "worker", "Slow", "--wait", "2m"))
	waiter.Await(" delivered")
	id := b.Pending("worker")[0].ID
	worker.Do(0, "xfer reply "+id+" 'A third' --status working")
	waiter.Await("is working: A third")
	worker.Kill()
	waiter.Await(`"worker" is not running`)
	worker = b.agent("worker")
	waiter.Await("running again")
	worker.Do(0, "xfer reply "+id+" Finished")
	b.ends(waiter, 0, `"summary":"Finished"`)
}

func TestTwoThatAskEachOtherDoNotBothWait(t *testing.T) {
	b := newBed(t)
	logger := b.Write("log.toml", "[handlers.log]\nplugin = 'shell'\nconfig.command = 'true'")
	one, two := b.agent("one"), b.agent("two", "--config", logger)
	id := ask(one, "two First")
	two.Do(3, "xfer ask one Second --wait 10m", `a task for you is pending, from "one"`)
	two.Do(0, "xfer reply "+id+" /dev/null Answered, and still pending")
	two.Do(3, "xfer ask one Third --wait 100ms", "no reply within")
}

func TestAKeyAsksOnce(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	s := b.shell()
	s.Do(0, "for n in 1 2 3 4; do xfer ask worker Build --name ci --key run-7 -q 2>/dev/null & done | sort -u | wc -l", "1\n")
	s.Do(0, "for n in 1 2 3 4; do xfer ask worker Other --name ci --key run-$n -q 2>/dev/null & done | sort -u | wc -l", "4\n")
	b.wantPending("worker", "Build", "Other", "Other", "Other", "Other")
}

func TestLoopsStop(t *testing.T) {
	b := newBed(t)
	for name, other := range map[string]string{"ping": "pong", "pong": "ping"} {
		b.Up(name, "--config", b.Write(name+".toml", fmt.Sprintf(
			"max_hops = 4\n[handlers.back]\nplugin = 'shell'\nconfig.command = 'xfer send %s /dev/null again --kind notification'", other)))
	}
	s := b.shell()
	s.Do(0, "xfer tell ping go")
	expect.Eventually(t, "the loop to stop", func() bool {
		pong := b.Pending("pong")
		return len(pong) == 3 && strings.Contains(b.Run("trace", pong[2].ID, "--name", "pong"), "hop 5, past max_hops")
	})
	b.wantPending("ping", "go", "again", "again")
	s.Do(1, "XFER_HOPS=5 xfer ask ping more", "ask your user")
}

func TestTheHandlerThatRepliesClosesTheTask(t *testing.T) {
	b := newBed(t)
	const archive = "[handlers.archive]\nplugin = 'shell'\nconsume = true\nconfig.command = 'true'"
	b.Up("worker", b.worker(`until xfer handlers list | grep -q '^archive *idle *0'; do :; done; echo answer`, archive)...)
	lead := b.agent("lead")
	lead.Do(0, "xfer ask worker Do --wait 2m --raw 2>/dev/null", "answer\n")
	lead.Do(0, "xfer send worker /dev/null Do --kind task --wait-reply 2m", "answer")
}

func TestACancelReachesAFullInbox(t *testing.T) {
	b := newBed(t)
	b.Up("worker", b.worker(`echo $$ >"$HOME/pid"; exec sleep 600`, "max_pending_mib = 1")...)
	s := b.shell()
	id := ask(s, "worker Sleep")
	pid := expect.ReadPID(t, b.Path("pid"))
	s.Do(0, "for size in 250000 30000 4000 0; do while yes x | head -c $size | xfer tell worker fill --file - -q; do :; done; done", "full")
	s.Do(0, "xfer cancel "+id)
	expect.WaitGone(t, pid)
}

func TestATaskAtTheHopLimitCanBeClosed(t *testing.T) {
	b := newBed(t)
	worker, s := b.agent("worker", "--config", b.Write("w.toml", "max_hops = 1")), b.shell()
	id := strings.TrimSpace(s.Do(0, "XFER_HOPS=1 xfer ask worker Last -q"))
	worker.Do(1, "xfer reply "+id+" Which --status needs-input", "ask your user")
	worker.Do(0, "xfer reply "+id+" Done")
	b.stands(id, task.Done, true)
}

func TestASuspendedReceiverHoldsUpNoOtherBorrower(t *testing.T) {
	b := newBed(t)
	slow := b.Up("slow")
	b.Up("quick")
	b.Suspend(slow.PID())
	var askers []*testbed.Process
	for range 4 {
		askers = append(askers, b.Start(b.Command("ask", "slow", "Do")))
	}
	b.Run("ask", "quick", "Do")
	for _, asker := range askers {
		b.ends(asker, 1, `"slow" does not answer`, "not-delivered")
	}
}

func TestAFirstLineThatLooksLikeAStampStays(t *testing.T) {
	b := newBed(t)
	b.Write("job.yaml", "kind: task\nname: x\n")
	b.agent("lead").Do(0, "xfer tell lead Job --file job.yaml && xfer inbox take --raw | cmp - job.yaml")
}
