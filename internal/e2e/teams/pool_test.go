package teams

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestThreeWorkersShareThirtyTasksThoughOneIsKilled(t *testing.T) {
	b := newBed(t)
	// The tasks from the 15th on wait until cy has one of them, and cy keeps that.
	const work = `n=$(cat)
if [ "$n" -ge 15 ] && [ "$XFER_NAME" = cy ]; then echo "$n" >stuck; exec sleep 600; fi
while [ "$n" -ge 15 ] && [ ! -s stuck ]; do sleep 0.02; done
echo "$n by $XFER_NAME"`
	b.worker("ann", work)
	b.worker("bob", work)
	cy := b.worker("cy", work)
	b.group("ann", "bob", "cy")
	wait := []string{"wait", "--raw"}
	for n := 1; n <= 30; n++ {
		wait = append(wait, b.ask(fmt.Sprint(n), "--lease", "200ms"))
	}
	b.awaitFile("stuck")
	cy.Kill()

	answers := strings.Split(strings.TrimSpace(b.Run(wait...)), "\n")
	by := map[string]string{}
	for _, answer := range answers {
		n, worker, _ := strings.Cut(answer, " by ")
		by[n] = worker
	}
	if stuck := strings.TrimSpace(b.Read("stuck")); len(answers) != 30 || len(by) != 30 || by[stuck] == "cy" {
		t.Errorf("cy was killed in task %s, and the answers are %q", stuck, answers)
	}
	b.wantPending("cli")
}

func TestTasksWaitInOrderForAFreeMember(t *testing.T) {
	b := newBed(t)
	b.known("ann")
	b.group("ann")
	b.do(1, "ask @g Now --if-running", `no member of "@g" is running`)
	first := strings.Fields(b.do(0, "ask @g First --key k", " queued", `no member of "@g" is running`).Stdout)[0]
	second, dropped, third := b.ask("Second"), b.ask("Dropped"), b.ask("Third")
	b.do(0, "ask @g First --key k", first+" queued", "already asked")
	b.do(0, "cancel "+dropped, "cancelled")
	b.do(0, "group list", "@g     3        ann (down)")
	if got := b.task(first); got.To != "@g" || got.Group != "g" || got.State != task.Queued || got.Running {
		t.Fatalf("got %+v", got)
	}

	ann := b.agent("ann")
	for _, id := range []string{first, second, third} {
		b.arrives(id, "ann")
		pending := b.Pending("ann")
		if r := pending[0]; len(pending) != 1 || r.To != "ann" || r.Group != "g" || r.Sender.Name != "cli" || r.Sender.Method != handoff.ByBorrowing {
			t.Fatalf("ann has %+v", pending)
		}
		b.stands(id, "ann", task.Delivered)
		ann.Do(0, "xfer reply "+id+" Done")
	}
	b.do(0, "wait "+first+" "+second+" "+third)
	b.do(0, "thread "+second, "Second", "Done")
	expect.Eventually(t, "the queue to empty", func() bool {
		files, err := os.ReadDir(b.Dir.Ledger("held"))
		return err == nil && len(files) == 0
	})
}

func TestADeclinedTaskGoesToAnotherUntilAllHaveDeclined(t *testing.T) {
	b := newBed(t)
	ann, bob := b.agent("ann"), b.agent("bob")
	b.group("ann")
	id := b.ask("Review")
	b.arrives(id, "ann")
	b.group("bob")
	if out := ann.Do(0, "xfer reply "+id+" 'Not mine' --status declined"); strings.Contains(out, "closed") {
		t.Errorf("the decline printed %q", out)
	}
	b.arrives(id, "bob")
	expect.Eventually(t, "the decline to be set aside", func() bool { return len(b.Pending("cli")) == 0 })
	ann.Do(0, "xfer reply "+id+" 'On second thoughts'", "already closed as cancelled", "went back to @g")
	b.stands(id, "bob", task.Delivered)
	bob.Do(0, "xfer reply "+id+" 'No time' --status declined")
	b.do(4, "wait "+id, "failed", "every member", "Not mine", "No time")
}

func TestALeaseLapsesOnlyWhileItsHolderStaysDown(t *testing.T) {
	b := newBed(t)
	ann := b.Up("ann")
	b.known("bob")
	b.group("ann", "bob")
	long := b.ask("Long")
	b.arrives(long, "ann")
	ann.Kill()
	bob := b.agent("bob")
	waiting := b.Start(b.Command("wait", long))
	waiting.Await(`unless it is back within 10m0s, its task goes to another member of "@g"`)
	short := b.ask("Short", "--lease", "50ms")
	b.arrives(short, "bob")
	bob.Do(0, "xfer inbox take", "Short")
	back := b.agent("ann")
	back.Do(0, "xfer reply "+long+" Done")
	if waiting.Wait() != 0 {
		t.Fatal(waiting.Output())
	}

	// No command runs now: ann's daemon alone sees bob die.
	bob.Kill()
	b.arrives(short, "ann")
	b.wantPending("bob", "Task "+short+" is cancelled: it went back to @g after turn 1, so leave it to the others")
	b.agent("bob").Do(0, "xfer reply "+short+" Late", "already closed as cancelled")
	b.stands(short, "ann", task.Delivered)
}

func TestAMemberCanGetATaskAgainAndTheThirdLostTurnFailsIt(t *testing.T) {
	b := newBed(t)
	b.known("ann")
	b.group("ann")
	id := b.ask("Poison", "--lease", "1ms")
	for turn := 1; turn <= task.MaxTurns; turn++ {
		ann := b.worker("ann", "echo run >>runs; echo $$ >pid; exec sleep 600")
		expect.ReadPID(t, b.Path("pid"))
		ann.Kill()
		expect.OK(t, os.Remove(b.Path("pid")))
		expect.Eventually(t, "the lease to lapse", func() bool { return b.task(id).To == "@g" })
	}
	b.do(4, "wait "+id, "failed", "to a member 3 times", "was down for 1ms")
	if runs := b.Read("runs"); runs != "run\nrun\nrun\n" {
		t.Errorf("the handler's runs: %q", runs)
	}
}

func TestCancelAndDeadlineFreeAMember(t *testing.T) {
	b := newBed(t)
	b.worker("ann", `n=$(cat); [ "$n" = Quick ] || { echo $$ >pid; exec sleep 600; }`)
	b.group("ann")
	slow := b.ask("Slow")
	pid := expect.ReadPID(t, b.Path("pid"))
	overdue, quick := b.ask("Overdue", "--deadline", "1ms"), b.ask("Quick")
	b.do(4, "wait "+overdue, "expired")
	b.do(0, "cancel "+slow)
	expect.WaitGone(t, pid)
	b.do(0, "wait "+quick)
}

func TestAQuestionKeepsATaskWithItsHolder(t *testing.T) {
	b := newBed(t)
	ann := b.agent("ann")
	b.group("ann")
	id := b.ask("Review")
	b.arrives(id, "ann")
	ann.Do(0, "xfer reply "+id+" 'Which branch?' --status needs-input")
	b.do(5, "wait "+id, "Which branch?", "tell ann TEXT --re "+id)
	b.do(0, "tell ann Main --re "+id)
	b.stands(id, "ann", task.Working)
	b.do(0, "group remove g ann", "@g: no members")
	ann.Do(0, "xfer reply "+id+" Fine")
	b.do(0, "wait "+id, "Fine")
}

func TestAnAskerNeverGetsItsOwnTask(t *testing.T) {
	b := newBed(t)
	ann := b.agent("ann")
	b.known("bob")
	b.group("ann")
	ann.Do(1, "xfer ask @g Mine", "has no members but you")
	b.group("bob")
	own := strings.TrimSpace(ann.Do(0, "xfer ask @g Mine -q 2>/dev/null"))
	b.arrives(b.ask("Later"), "ann")
	b.wantPending("ann", "Later")
	b.Up("bob")
	b.arrives(own, "bob")
}

// The test writes what each killed process would have left.
func TestAMemberCompletesWhatAKilledProcessLeft(t *testing.T) {
	b := newBed(t)
	b.known("ann")
	b.group("ann")
	leased, next := b.ask("Leased"), b.ask("Next")

	// A member, between the lease and its copy.
	_, err := upgrade.Open(b.Dir).Lease(task.Key{ID: leased, From: handoff.Address{Name: "cli"}}, "ann")
	expect.OK(t, err)
	b.Up("ann")
	b.arrives(leased, "ann")
	b.wantPending("ann", "Leased")

	// A reply command, between the asker's Inbox and the ledger.
	reply := store.RecordOf(&handoff.Handoff{ID: handoff.NewID(), From: "ann", To: "cli", Kind: handoff.Notification, ReplyTo: leased}, store.Local)
	reply.Sender = handoff.Label{Claimed: "ann", Verification: handoff.Verified, Name: "ann", Method: handoff.ByDescendant}
	w, err := store.Open(b.Dir.Inbox("cli")).NewWriter(store.WriterOptions{})
	expect.OK(t, err)
	_, err = w.Append(reply)
	expect.OK(t, errors.Join(err, w.Close()))
	b.arrives(next, "ann")
}

func TestAStoppedMemberStartsItsOwnLease(t *testing.T) {
	b := newBed(t)
	ann := b.agent("ann")
	b.group("ann")
	id := b.ask("Review", "--lease", "1ms")
	b.arrives(id, "ann")
	ann.Stdin.Close()
	ann.Wait()
	if got, err := upgrade.Open(b.Dir).Get(task.Key{ID: id, From: handoff.Address{Name: "cli"}}); got.DownSince.IsZero() {
		t.Fatalf("got %+v, %v", got, err)
	}
	expect.Eventually(t, "the lease to lapse", func() bool { return b.task(id).To == "@g" })

	// Of its two copies, only the second is its to take, restore and answer.
	ann = b.agent("ann")
	ann.Do(0, "xfer inbox take --wait 1m", `"turn":2`)
	ann.Do(0, "xfer inbox restore "+id, "restored")
	ann.Do(0, "xfer reply "+id+" Done")
	b.wantPending("ann")
	b.do(0, "wait "+id)
}

func TestGroupAndTurnNeverComeFromASender(t *testing.T) {
	b := newBed(t)
	b.Up("ann")
	conn, err := b.Dir.Dial("ann", 0)
	expect.OK(t, err)
	defer conn.Close()
	fmt.Fprintln(conn, `{"type":"xfer-notify","msg_id":"m1","from":"x","summary":"s","group":"g","turn":1,`+
		`"document":"kind: task\n<!-- xfer:task id=m1 thread=t group=g turn=1 -->\n"}`)
	b.arrives("m1", "ann")
	if r := b.Pending("ann")[0]; r.Thread != "t" || r.Group != "" || r.Turn != 0 {
		t.Errorf("got %+v", r)
	}
}
