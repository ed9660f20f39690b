package mailbox

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestAnAttemptEndsAtItsTasksDeadline(t *testing.T) {
	dir := registry.Dir(testbed.ShortDir(t))
	synctest.Test(t, func(t *testing.T) {
		deadline := time.Now().Add(time.Hour)
		h := handoff.Handoff{ID: handoff.NewID(), From: "lead", To: "worker", Kind: handoff.Task, Summary: "Work"}
		h.Stamp(nil, &handoff.Terms{Deadline: deadline})
		record := store.RecordOf(&h, store.Local)
		record.Sender = handoff.Label{Claimed: "lead", Verification: handoff.Verified, Name: "lead", Method: handoff.ByProcess}
		worker := Open(dir, "worker")
		_, err := worker.deposit(record)
		expect.OK(t, err)
		found, err := worker.Find(h.ID)
		expect.OK(t, err)

		ctx, end := worker.Begin(t.Context(), found[0], func() (store.Pos, <-chan struct{}) { return store.Pos{}, nil })
		defer end()
		<-ctx.Done()
		if late := time.Since(deadline); !errors.Is(context.Cause(ctx), ErrWithdrawn) || late < 0 || late > time.Second {
			t.Errorf("the attempt ended %v after the deadline, with %v", late, context.Cause(ctx))
		}
	})
}
