package sdktest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

// A worker is a plugin that takes answers.
type worker struct {
	sdk.HandlerFunc
	daemon sdk.Daemon
}

func (*worker) AnswersTasks() bool       { return true }
func (*worker) Rounds() []sdk.UpdateKind { return []sdk.UpdateKind{sdk.Answer} }

func (w *worker) Configure(c sdk.Config) error {
	w.daemon = c.Daemon
	return nil
}

func task(id string) sdk.Handoff {
	return sdk.Handoff{ID: id, Kind: sdk.Task, Sender: sdktest.Verified("lead"), Summary: "Work"}
}

func TestOnlyAVerifiedTaskGetsAReply(t *testing.T) {
	answer := sdk.HandlerFunc(func(context.Context, sdk.Handoff) (sdk.Result, error) { return sdk.Result{Reply: &sdk.Reply{}}, nil })
	watcher, worker := sdktest.Start(t, answer, sdk.Config{}), sdktest.Start(t, &worker{HandlerFunc: answer}, sdk.Config{})
	for _, h := range []sdk.Handoff{{Kind: sdk.Task}, {Sender: sdktest.Verified("lead")}, task("a")} {
		_, err := watcher.Handle(t.Context(), h)
		expect.OK(t, err)
		if _, err := worker.Handle(t.Context(), h); errors.Is(err, sdktest.ErrSkipped) != (h.ID == "") {
			t.Errorf("for %+v a worker gave %v", h, err)
		}
	}
	if r := watcher.Replies(); len(r) != 1 || r[0].Task != "a" || r[0].Summary != "Re: Work" || r[0].Status != sdk.Done {
		t.Errorf("replies = %+v", r)
	}
}

func TestAQuestionItsAnswerAndALaterReply(t *testing.T) {
	var last sdk.Handoff
	w := &worker{HandlerFunc: func(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
		if last = h; h.Round == 1 {
			return sdk.Result{Reply: &sdk.Reply{Status: sdk.NeedsInput, Summary: "Which?"}}, nil
		}
		return sdk.Result{Disposition: sdk.Later}, os.WriteFile(filepath.Join(h.OutDir, "draft"), []byte("text"), 0o600)
	}}
	plugin := sdktest.Start(t, w, sdk.Config{})
	_, err := plugin.Handle(t.Context(), task("a"))
	expect.OK(t, err)
	if _, err := plugin.Continue(t.Context(), "a", sdk.Update{Kind: sdk.Correction}); !errors.Is(err, sdktest.ErrSkipped) {
		t.Errorf("a kind that it does not take gave %v", err)
	}
	_, err = plugin.Continue(t.Context(), "a", sdk.Update{Kind: sdk.Answer, Summary: "That"})
	if expect.OK(t, err); last.Round != 2 || last.Updates[0].Summary != "That" || last.Earlier[0].Kind != sdk.Question {
		t.Errorf("the second round was %+v", last)
	}
	for range 2 {
		expect.OK(t, w.daemon.Reply(t.Context(), last.Ticket, sdk.Reply{Summary: "Ready"}))
	}
	if r := plugin.Replies(); len(r) != 2 || r[1].Summary != "Ready" || string(r[1].Files["draft"]) != "text" {
		t.Errorf("replies = %+v", r)
	}
	_, err = plugin.Handle(t.Context(), task("b"))
	expect.OK(t, err)
	plugin.Cancel("b")
	for _, ticket := range []string{"made up", last.Ticket} {
		if err := w.daemon.Reply(t.Context(), ticket, sdk.Reply{}); !sdk.IsPermanent(err) {
			t.Errorf("the ticket %q gave %v", ticket, err)
		}
	}
}

func TestATaskExpiresOrIsCancelled(t *testing.T) {
	causes := make(chan error, 1)
	ctx, cancel := context.WithCancel(t.Context())
	plugin := sdktest.Start(t, sdk.HandlerFunc(func(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
		if h.Deadline.IsZero() {
			cancel()
		}
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return sdk.Result{}, nil
	}), sdk.Config{})
	due := task("due")
	due.Deadline = time.Now()
	for _, c := range []struct {
		h    sdk.Handoff
		want error
	}{{due, sdk.ErrExpired}, {task("unwanted"), sdk.ErrCancelled}} {
		if _, err := plugin.Handle(ctx, c.h); err == nil || !errors.Is(<-causes, c.want) {
			t.Errorf("%s gave %v, and its cause was not %v", c.h.ID, err, c.want)
		}
	}
}

func TestACallThatWouldBeKilledReturnsAnError(t *testing.T) {
	plugin := sdktest.Start(t, sdk.HandlerFunc(func(context.Context, sdk.Handoff) (sdk.Result, error) {
		<-t.Context().Done()
		return sdk.Result{}, nil
	}), sdk.Config{})
	plugin.Timeout = time.Millisecond
	_, err := plugin.Handle(t.Context(), task("a"))
	expect.Error(t, err, "would be killed")
}

func TestARepeatedAttemptGetsTheSameAnswerAndAnUnansweredTaskExpires(t *testing.T) {
	plugin := sdktest.Start(t, sdk.HandlerFunc(func(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
		m := sdk.Message{To: "helper", Summary: "Help"}
		if h.ID == "hurried" {
			m.Deadline = time.Now()
		}
		o, err := sdk.Ask(ctx, m)
		return sdk.Result{Reply: &sdk.Reply{Document: fmt.Sprint(o.From, " ", o.Status, " ", o.Body)}}, err
	}), sdk.Config{})
	if result, err := plugin.Handle(t.Context(), task("hurried")); err != nil || result.Reply.Document != "helper expired " {
		t.Errorf("with nobody to answer: %+v, %v", result.Reply, err)
	}
	answers := 0
	plugin.Answer = func(context.Context, sdktest.Sent) sdk.Outcome {
		answers++
		return sdk.Outcome{Body: fmt.Sprint(answers)}
	}
	h := sdktest.Handoff(task("twice"))
	for range 2 {
		if result, err := plugin.Handle(t.Context(), h); err != nil || result.Reply.Document != "helper done 1" {
			t.Errorf("Handle = %+v, %v", result.Reply, err)
		}
	}
}
