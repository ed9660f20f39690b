package dispatch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// This file shows each correction and each answer to a handler's guards before the handler gets it. Such a message
// may not be in the Inbox yet, so the attempt calls the guards directly.

// vet shows the guards the corrections and answers in h, which is a round of the task e. If a guard refuses one of
// them, vet returns the reply that must end the task.
func (w *worker) vet(ctx context.Context, e *store.Entry, h sdk.Handoff, isFirstRound bool) (*sdk.Reply, error) {
	seen := h
	seen.Round, seen.Dir, seen.After, seen.History = 1, "", nil, nil
	for i, u := range slices.Concat(h.Earlier, h.Updates) {
		if u.Kind != sdk.Correction && u.Kind != sdk.Answer {
			continue
		}
		// The message replaces the task's own text, so that even a guard that ignores updates judges the message.
		seen.Summary, seen.Document, seen.Body, seen.Attachments, seen.Record = u.Summary, u.Body, u.Body, u.Attachments, asTask(u.Record, e.ID)
		u.Record = seen.Record
		seen.Round, seen.Updates, seen.Earlier = seen.Round+1, []sdk.Update{u}, h.Earlier[:min(i, len(h.Earlier))]
		// Earlier updates have been vetted already, unless another member of a pool had the task. In that case they
		// are new to this member's guards.
		if i < len(h.Earlier) && (!isFirstRound || e.Turn <= 1) {
			continue
		}
		if refusal, err := w.askGuards(ctx, e, seen); refusal != nil || err != nil {
			return refusal, err
		}
	}
	return nil, nil
}

// asTask gives the record of a message the id and the kind of its task, so that a guard's command can
// treat every round alike.
func asTask(record []byte, id string) []byte {
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(record, &keys) // We encoded it.
	quoted, _ := json.Marshal(id)
	record = bytes.Replace(record, append([]byte(`"id":`), keys["id"]...), append([]byte(`"id":`), quoted...), 1)
	return bytes.Replace(record, []byte(`"kind":"notification"`), []byte(`"kind":"task"`), 1)
}

func (w *worker) askGuards(ctx context.Context, e *store.Entry, h sdk.Handoff) (*sdk.Reply, error) {
	for _, g := range w.guards {
		if refusal, err := g.askGuards(ctx, e, h); refusal != nil || err != nil {
			return refusal, err
		}
		result, err := g.judge(ctx, e, h)
		switch refusal := result.Reply; {
		case err != nil && ctx.Err() != nil:
			return nil, err
		case sdk.IsNotReady(err) && !sdk.IsPermanent(err):
			// The task waits, as it does when its own plugin is not ready, so that a reload can fix the guard.
			return nil, fmt.Errorf("its guard %s cannot run: %w", g.Name, err)
		case err != nil:
			return nil, sdk.Permanent(fmt.Errorf("its guard %s did not pass your message %q: %w", g.Name, inert.Short(h.Summary, 60), err))
		case refusal != nil:
			// Whatever status the guard gives, the task is not done. A pool's task must not be declined either,
			// because the pool would offer it to another member.
			if refusal.Status != sdk.Declined || e.Group != "" {
				refusal.Status = sdk.Failed
			}
			return refusal, nil
		}
	}
	return nil, nil
}

// judge calls the plugin of the guard w for one round of the task e, and retries according to the guard's settings.
func (w *worker) judge(ctx context.Context, e *store.Entry, h sdk.Handoff) (result sdk.Result, err error) {
	h.OutDir, h.Ticket, h.Attempt = w.outDir(e), "", 1
	files := &scratch{stateDir: w.StateDir}
	defer files.remove()
	defer w.clearOut(e, true)
	for ; ; h.Attempt++ {
		if err := cmp.Or(w.Runner.Ready(ctx), os.MkdirAll(h.OutDir, 0o700)); err != nil {
			return result, sdk.NotReady(err)
		}
		result, err = w.call(ctx, &actions{w: w, e: e, files: files, note: w.noter(ctx, e), vets: h.Round}, h, true)
		asked, asksForRetry := sdk.RetryDelay(err)
		isFinal := h.Attempt >= w.MaxAttempts || (w.RunsOnce && !asksForRetry && !pluginproc.Crashed(err))
		if err == nil || sdk.IsPermanent(err) || sdk.IsNotReady(err) || isFinal || ctx.Err() != nil {
			return result, err
		}
		if !retry.Sleep(ctx, max(backoff(w.Backoff, h.Attempt, rand.Float64()), min(asked, maxRetryAfter))) {
			return result, ctx.Err()
		}
	}
}

// seesInRound reports whether w is a guard that gets e through vet, and so not as a separate Handoff.
func (w *worker) seesInRound(e *store.Entry) bool {
	return w.IsGuard && slices.ContainsFunc(w.d.guardedBy(w), func(other *worker) bool {
		u := other.updateIn(e)
		return other.takes(sdk.UpdateKind(u.Update)) || other.seesInRound(e)
	})
}
