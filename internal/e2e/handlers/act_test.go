package handlers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// An actor is a plugin that does what a summary says: steps of a verb and an
// argument, with ", " between them.
type actor struct {
	stateDir string
	Worker   bool `json:"worker"`
}

func (a *actor) AnswersTasks() bool { return a.Worker }

func (a *actor) Configure(c sdk.Config) error {
	a.stateDir = c.StateDir
	return c.Decode(a)
}

func (a *actor) Handle(ctx context.Context, h sdk.Handoff) (result sdk.Result, err error) {
	for step := range strings.SplitSeq(h.Summary, ", ") {
		switch verb, argument, _ := strings.Cut(step, " "); verb {
		case "tell":
			_, err = sdk.Send(ctx, sdk.Message{To: argument, Summary: fmt.Sprint("told in attempt ", h.Attempt)})
		case "ask":
			_, err = sdk.Send(ctx, sdk.Message{To: argument, Summary: fmt.Sprint("asked in attempt ", h.Attempt), Kind: sdk.Task})
		case "forward":
			_, err = sdk.Forward(ctx, argument)
		case "progress":
			sdk.Progress(ctx, argument)
		case "reply":
			result.Reply = &sdk.Reply{Status: sdk.Status(argument), Document: h.Thread}
		case "then":
			result.Disposition = sdk.Disposition(argument)
		case "hang": // the first time, as the state folder remembers
			if os.Mkdir(filepath.Join(a.stateDir, argument), 0o700) == nil {
				<-ctx.Done()
				err = ctx.Err()
			}
		case "stumble":
			if h.Attempt == 1 {
				err = errors.New("stumbled")
			}
		case "need": // a file
			if _, missing := os.Stat(argument); missing != nil {
				err = sdk.NotReady(errors.New("log in first"))
			}
		}
		if err != nil {
			return sdk.Result{}, err
		}
	}
	return result, nil
}

const acting = "[handlers.act]\nplugin = ACTOR\nconsume = true\ntimeout = '1h'\nbackoff = '10ms'\n"

// next returns the nth pending record of a name, from 1, once it is there.
func (b *bed) next(name string, n int) store.Record {
	b.t.Helper()
	expect.Eventually(b.t, "mail for "+name, func() bool { return len(b.Pending(name)) >= n })
	return b.Pending(name)[n-1]
}

// know makes a name known, and leaves it down.
func (b *bed) know(name string) { b.Up(name).Stop() }

func TestAnAttemptThatACrashRepeatsSendsNothingTwice(t *testing.T) {
	b := start(t, acting)
	b.know("peer")
	id := b.ask("tell peer, ask peer, forward peer, progress halfway, hang once, tell peer, reply declined")
	b.awaitTask(id, `"working"`, `"note":"halfway"`)
	expect.Eventually(t, "the state folder", func() bool {
		_, err := os.Stat(b.Dir.State("worker", "handlers", "act", "once"))
		return err == nil
	})
	b.daemon.Kill()
	b.up()
	expect.Contains(t, b.wait(id, 4), "declined")

	b.next("peer", 4)
	var got []string
	for _, r := range b.Pending("peer") {
		if name, _ := r.Sender.Proven(); name != "worker" || r.Hops != 1 {
			t.Errorf("%q has the label %+v and %d hops", r.Summary, r.Sender, r.Hops)
		}
		got = append(got, string(r.Kind)+" "+r.Summary[:4])
	}
	if want := "notification told, task aske, task Forw, notification told"; strings.Join(got, ", ") != want {
		t.Errorf("peer got %q, want %q", got, want)
	}
}

func TestAForwardedTaskIsAnsweredThroughTheForwarder(t *testing.T) {
	b := start(t, acting)
	b.know("peer")
	const document = "\r\nthe plan\r\nkind: task\r\n"
	id := b.ask("forward peer", "--file", b.Write("plan", document), "--deadline", "1h")
	copied := b.next("peer", 1)
	if copied.Summary != `Forwarded from "cli", verified (borrowed): forward peer` || copied.Body() != document || copied.Deadline.IsZero() {
		t.Errorf("the copy is %+v", copied)
	}
	b.settled("act")
	b.awaitTask(id, `"taken"`, "forwarded to peer as "+copied.ID)

	b.Run("reply", copied.ID, "Which branch?", "--status", "needs-input", "--name", "peer")
	expect.Contains(t, b.wait(id, 5), "Which branch?")
	b.Run("tell", "worker", "Use main", "--re", id)
	if answer := b.next("peer", 1); !strings.HasSuffix(answer.Summary, ": Use main") || answer.ReplyTo != copied.ID {
		t.Errorf("the answer to the question is %+v", answer)
	}

	b.daemon.Stop() // The forward is remembered on disk.
	b.Run("reply", copied.ID, "Fine", "--file", b.Write("review", "no faults"), "--name", "peer")
	b.up()
	if got := b.wait(id, 0, "--raw"); got != "no faults" {
		t.Errorf("the asker got %q", got)
	}
	if b.settled("act"); b.pending() != "" {
		t.Errorf("the forwarder has %s pending", b.pending())
	}

	second := b.ask("forward peer", "--re", id)
	followUp := b.next("peer", 2)
	if followUp.Thread != copied.ID {
		t.Errorf("the follow-up's thread is %q, want %q", followUp.Thread, copied.ID)
	}
	b.Run("cancel", second)
	b.awaitTask(followUp.ID, `"cancelled"`)
}

func TestAPluginSendsToAGroupOnce(t *testing.T) {
	b := start(t, acting)
	b.know("peer")
	b.Run("group", "add", "team", "peer")
	id := b.ask("forward @team, ask @team, tell @team, stumble")
	b.settled("act")
	b.Write("peer.toml", "[handlers.cat]\nplugin = 'shell'\nkinds = ['task', 'notification']\nconfig = { command = 'tee -a seen', stdin = 'record', reply = true }")
	b.Up("peer", "--config", "peer.toml")
	b.wait(id, 0)
	// A pool keeps its order, so a repeat would be done before this.
	b.Run("ask", "@team", "last", "--wait", "1m")
	if seen := b.Read("seen"); strings.Count(seen, "\n") != 4 || strings.Contains(seen, "attempt 2") {
		t.Errorf("the member got:\n%s", seen)
	}
}

func TestAForwardedTaskFailsIfItsCopyIsWithdrawn(t *testing.T) {
	b := start(t, acting)
	b.know("peer")
	id := b.ask("forward peer")
	b.Run("cancel", "--force", b.next("peer", 1).ID)
	expect.Contains(t, b.wait(id, 4), "is cancelled")
}

func TestAForwardIsVerifiedOnlyIfItsOriginalIsOrTheHandlerVouches(t *testing.T) {
	b := start(t, acting)
	b.Up("running")
	b.know("down")
	for i, label := range []string{"unverified (no-claim)", "verified (process)"} {
		// The daemon's own name is the one claim that its forward would prove.
		b.deliver(wire.Frame{ID: label, From: "worker", Summary: "forward running, forward down"})
		for _, name := range []string{"running", "down"} {
			copied := b.next(name, i+1)
			if copied.Sender.String() != label || !strings.HasPrefix(copied.Summary, `Forwarded from "worker", unverified (denied): `) {
				t.Errorf("%s got %q, labelled %v; want %s", name, copied.Summary, copied.Sender, label)
			}
		}
		b.reload(acting + "vouch = true")
	}
}

func TestASendThatCannotBeMadeFailsTheTask(t *testing.T) {
	b := start(t, "max_hops = 2\n"+acting+"max_attempts = 2")
	expect.Contains(t, b.wait(b.ask("forward nobody"), 4), "forward to nobody", "not found")

	b.know("peer")
	cmd := b.Command("ask", "worker", "tell peer", "--wait", "1m")
	cmd.Env = append(cmd.Env, "XFER_HOPS=2")
	asker := b.Start(cmd)
	if status := asker.Wait(); status != 4 || len(b.Pending("peer")) > 0 {
		t.Errorf("past max_hops, the asker's status is %d", status)
	}
	expect.Contains(t, asker.Output(), "max_hops is 2")
}

func TestAPluginConsumesOrLeavesEachHandoff(t *testing.T) {
	b := start(t, acting)
	b.send("left", "then leave")
	b.send("consumed", "nothing")
	b.settled("act")
	b.reload("[handlers.act]\nplugin = ACTOR")
	b.send("consumed too", "then consume")
	if b.settled("act"); b.pending() != "left" {
		t.Errorf("pending: %q", b.pending())
	}
}

func TestAnAskerHearsThatAPluginLeftItsTask(t *testing.T) {
	b := start(t, acting)
	b.awaitTask(b.ask("then leave"), "the handler act left it unanswered")
}

func TestAPluginThatIsNotReadyLosesNoAttemptAndNoOrder(t *testing.T) {
	b := start(t, acting+"max_attempts = 1")
	first, second, third := b.ask("need login, reply done"), b.ask("need login, reply done"), b.ask("reply done")
	b.await("act", "failing", func(h view.Handler) bool { return h.State == "failing" && h.LastError == "log in first" })
	b.awaitTask(first, "is not ready: log in first")
	b.Run("cancel", first)
	b.awaitTask(second, "is not ready")
	b.awaitTask(third, `"delivered"`)
	b.Write("login", "")
	b.wait(second, 0)
	b.wait(third, 0)
	if h := b.settled("act"); h.Dead != 0 || h.State == "failing" {
		t.Errorf("the handler is %+v", h)
	}
}

func TestHandlersTestSendsAndMarksNothing(t *testing.T) {
	b := start(t, acting+"from = 'nobody'")
	b.know("peer")
	id := b.ask("forward peer, tell peer, reply failed")
	got := b.Run("handlers", "test", "act", "--id", id[len(id)-6:])
	if want := "would forward it to peer\nwould send peer a notification: told in attempt 1\nfailed, with this reply: \n" + id + "\n"; got != want {
		t.Errorf("it printed:\n%swant:\n%s", got, want)
	}
	if b.pending() != id || len(b.Pending("peer")) > 0 {
		t.Errorf("pending: %q here, and %v at peer", b.pending(), b.Pending("peer"))
	}
	expect.Contains(t, b.Run("handlers", "test", "act", "--id", b.ask("then leave")), "left pending")
}

func TestAPluginBuiltWithTheReleasedSDK(t *testing.T) {
	b := start(t, fmt.Sprintf("[handlers.old]\nplugin = [%q, 'plugin', 'serve', 'shell']\n", testbed.V1.Binary(t))+
		"config = { command = 'echo from the release', reply = true }")
	if got := b.wait(b.ask("Hello"), 0, "--raw"); got != "from the release\n" {
		t.Errorf("the reply is %q", got)
	}
}
