package dispatch

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func TestAnAttemptEndsAtItsTasksDeadline(t *testing.T) {
	dir := registry.Dir(testbed.ShortDir(t))
	deadline := time.Now().Add(100 * time.Millisecond).Truncate(time.Millisecond)
	h := handoff.Handoff{ID: handoff.NewID(), From: "lead", To: "worker", Kind: handoff.Task, Summary: "Work"}
	h.Stamp(nil, &handoff.Terms{Deadline: deadline})
	record := store.RecordOf(&h, store.Local)
	record.Sender = handoff.Label{Claimed: "lead", Verification: handoff.Verified, Name: "lead", Method: handoff.ByProcess}
	record.ReadTerms()
	worker := mailbox.Open(dir, "worker")
	expect.OK(t, worker.Ledger().Ready())
	tail, err := worker.Inbox().NewWriter(store.WriterOptions{})
	expect.OK(t, err)
	defer tail.Close()
	_, err = tail.Append(record)
	expect.OK(t, errors.Join(err, worker.Ledger().Sync("worker")))
	found, err := worker.Find(h.ID)
	expect.OK(t, err)

	ctx, end := New(worker, tail, hclog.NewNullLogger(), func() {}).beginTask(found[0], false)
	defer end()
	<-ctx.Done()
	if late := time.Since(deadline); !errors.Is(context.Cause(ctx), sdk.ErrExpired) || late < 0 {
		t.Errorf("the attempt ended %v after the deadline, with %v", late, context.Cause(ctx))
	}
}
