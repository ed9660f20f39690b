package sdk_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/sdk"
	"github.com/xferadapterd/xfer-adapterd/sdk/sdktest"
)

// acting starts a plugin whose attempts end as act does.
func acting(t *testing.T, act func(context.Context, sdk.Handoff) error) *sdktest.Plugin {
	return sdktest.Start(t, sdk.HandlerFunc(func(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
		return sdk.Result{}, act(ctx, h)
	}), sdk.Config{})
}

func TestARepeatedAttemptSendsNothingTwice(t *testing.T) {
	plugin := acting(t, func(ctx context.Context, h sdk.Handoff) error {
		summary := fmt.Sprint("attempt ", h.Attempt)
		messages := []sdk.Message{{To: "a", Summary: summary}, {To: "b", Summary: summary}, {To: "a", Summary: summary, Kind: sdk.Task}}
		if h.Attempt == 2 {
			messages = slices.Insert(messages, 0, sdk.Message{To: "a", Summary: summary, Key: "0"})
		}
		for _, m := range messages {
			if _, err := sdk.Send(ctx, m); err != nil {
				return err
			}
		}
		_, err := sdk.Forward(ctx, "a")
		return err
	})
	h := sdktest.Handoff(sdk.Handoff{Summary: "the original"})
	plugin.Refuse("b", errors.New("no such name"))
	_, err := plugin.Handle(t.Context(), h)
	expect.Error(t, err, "send to b: no such name")
	plugin.Refuse("b", nil)
	for h.Attempt = 2; h.Attempt <= 3; h.Attempt++ {
		_, err = plugin.Handle(t.Context(), h)
		expect.OK(t, err)
	}
	var got []string
	for _, s := range plugin.Sent() {
		got = append(got, fmt.Sprint(s.To, " ", s.Kind, " ", s.Summary))
	}
	want := []string{"a notification attempt 1", "a notification attempt 2", "b notification attempt 2", "a task attempt 2", "a notification the original"}
	if !slices.Equal(got, want) {
		t.Errorf("sent %q, want %q", got, want)
	}
}

func TestABadMessageIsAPermanentFailure(t *testing.T) {
	for want, m := range map[string]sdk.Message{
		"no address":      {Summary: "s"},
		"no summary":      {To: "a"},
		`kind "Task"`:     {To: "a", Summary: "s", Kind: "Task"},
		"not valid UTF-8": {To: "a", Summary: "\xff"},
		"limit is 64 KiB": {To: "a", Summary: strings.Repeat("s", 64<<10+1)},
		"too many hops":   {To: "loop", Summary: "s", Document: strings.Repeat("d", 5<<20)}, // past gRPC's default limit
	} {
		plugin := acting(t, func(ctx context.Context, _ sdk.Handoff) error {
			_, err := sdk.Send(ctx, m)
			return err
		})
		plugin.Refuse("loop", sdk.Permanent(errors.New("too many hops")))
		_, err := plugin.Handle(t.Context(), sdk.Handoff{})
		if !sdk.IsPermanent(err) || !strings.Contains(err.Error(), want) || len(plugin.Sent()) > 0 {
			t.Errorf("error = %v, want a permanent one that says %q", err, want)
		}
	}
}

func TestAPluginActsOnlyDuringItsAttempt(t *testing.T) {
	contexts := make(chan context.Context, 1)
	plugin := acting(t, func(ctx context.Context, _ sdk.Handoff) error {
		sdk.Progress(ctx, "one\x1b\n")
		sdk.Progress(ctx, strings.Repeat("交", 5000))
		contexts <- context.WithoutCancel(ctx)
		return nil
	})
	_, err := plugin.Handle(t.Context(), sdk.Handoff{Kind: sdk.Task})
	expect.OK(t, err)
	over := <-contexts
	sdk.Progress(over, "late")
	_, err = sdk.Forward(over, "a")
	expect.Error(t, err, "the call of Handle has ended")
	_, err = sdk.Forward(t.Context(), "a")
	expect.Error(t, err, "does not come from Handle")
	if got, want := plugin.Progress(), []string{`one\x1b\n`, strings.Repeat("交", 199) + "…"}; !slices.Equal(got, want) {
		t.Errorf("progress = %q, want %q", got, want)
	}
}

func TestStatusDispositionAndNotReady(t *testing.T) {
	plugin := sdktest.Start(t, sdk.HandlerFunc(func(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
		if h.Summary == "" {
			return sdk.Result{}, fmt.Errorf("wrapped: %w", sdk.NotReady(errors.New("log in")))
		}
		return sdk.Result{Reply: &sdk.Reply{Status: h.Status}, Disposition: sdk.Disposition(h.Summary)}, nil
	}), sdk.Config{})
	result, err := plugin.Handle(t.Context(), sdk.Handoff{Summary: "leave", Status: sdk.Declined})
	if err != nil || result.Disposition != sdk.Leave || result.Reply.Status != sdk.Declined {
		t.Errorf("Handle = %+v, %v", result, err)
	}
	for _, h := range []sdk.Handoff{{Summary: "drop"}, {Summary: "consume", Status: "working"}} {
		if _, err := plugin.Handle(t.Context(), h); !sdk.IsPermanent(err) {
			t.Errorf("disposition %q and status %q: error = %v, want a permanent one", h.Summary, h.Status, err)
		}
	}
	if _, err := plugin.Handle(t.Context(), sdk.Handoff{}); !sdk.IsNotReady(err) {
		t.Errorf("error = %v, want one that is marked NotReady", err)
	}
}
