package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

type tasksArgs struct {
	Closed   bool `json:"closed,omitempty" jsonschema:"the closed ones too"`
	Everyone bool `json:"everyone,omitempty" jsonschema:"those of every name"`
	Offset   uint `json:"offset,omitempty" jsonschema:"where to go on in a long list"`
}

func (c call) tasks(_ context.Context, in tasksArgs) (string, error) {
	q := ledger.Query{Name: c.mailbox.Name(), Closed: in.Closed}
	if in.Everyone {
		q.Name = ""
	}
	tasks, err := view.Tasks(c.mailbox, q)
	var text string
	if errors.Is(err, view.ErrStale) {
		text = remarks([]string{err.Error()})
	} else if err != nil {
		return "", errors.New(explain(err))
	}
	if len(tasks) == 0 {
		return text + "There are no such tasks.\n", nil
	}
	var rows []string
	for _, t := range slices.Backward(tasks) {
		rows = append(rows, taskRow(t))
	}
	return text + fmt.Sprintf("Your name is %q. The newest task is first.\n", c.mailbox.Name()) + c.listing("tasks", rows, in.Offset), nil
}

func taskRow(t view.Task) string {
	row := fmt.Sprintf("id=%q %s from=%q to=%q", t.ID, t.State, t.From, t.To)
	if !t.Running {
		row += " (not running)"
	}
	if t.Paused {
		row += " (paused)"
	}
	row += fmt.Sprintf(" updated=%s", t.UpdatedAt)
	if t.SilentSince.After(t.UpdatedAt.Time) {
		row += fmt.Sprintf(" active=%s", t.SilentSince)
	}
	if t.Usage != (handoff.Usage{}) {
		row += fmt.Sprintf(" usage=%q", t.Usage)
	}
	if !t.Deadline.IsZero() {
		row += fmt.Sprintf(" deadline=%s", t.Deadline)
	}
	if row += fmt.Sprintf(" summary=%q", inert.Short(t.Summary, 200)); t.Note != "" {
		row += fmt.Sprintf(" note=%q", inert.Short(t.Note, 200))
	}
	return row
}

type waitArgs struct {
	IDs  []string `json:"ids" jsonschema:"the ids that send gave"`
	Wait *int     `json:"wait_seconds,omitempty" jsonschema:"at most 50, the default"`
}

func (c call) wait(ctx context.Context, in waitArgs) (string, error) {
	if len(in.IDs) == 0 {
		return "", errors.New("ids is empty; the tasks tool lists them, and take waits for any message")
	}
	limit := waitFor(maxWait)
	if in.Wait != nil {
		limit = waitFor(*in.Wait)
	}
	ready := false
	for i, id := range in.IDs {
		t, err := c.mailbox.SyncTask(id)
		if err != nil {
			return "", errors.New(explain(err))
		}
		in.IDs[i], ready = t.ID, ready || t.Settled()
	}
	return c.await(ctx, in.IDs, time.Now().Add(limit), !ready)
}

// await waits until one of the tasks closes or needs input, and returns its reply. If none does in time, it
// returns their current status. It returns at most one reply, because a result has room for only one Handoff.
func (c call) await(ctx context.Context, ids []string, until time.Time, waits bool) (string, error) {
	var settled task.Task
	var notes []string
	text, err := c.takeOne(ctx, until, waits, func(ctx context.Context, deliver deliverer) error {
		_, err := c.mailbox.Wait(ctx, mailbox.Wait{
			IDs: ids, Any: true, Agent: true,
			Note: func(note string) { notes = append(notes, note) },
			Deliver: func(t task.Task, e *store.Entry) error {
				settled = t
				return deliver.replies()(t, e)
			},
		})
		return err
	})
	switch {
	case errors.Is(err, mailbox.ErrTaskPending):
		return "The wait ended early, because a task for you is pending. Call take, and reply to it. " + waitAgain(ids), nil
	case err != nil:
		return "", errors.New(explain(err))
	case !settled.Exists():
		slices.Reverse(notes)
		return "No reply yet. Do not send again. " + waitAgain(ids) + remarks(notes), nil
	case text == "":
		text = remarks([]string{settled.Note})
	}
	text += fmt.Sprintf("Task %s is now %s.\n", settled.ID, settled.State)
	if settled.State == task.NeedsInput {
		text += fmt.Sprintf("To answer, send a %s with re %q.\n", handoff.Notification, settled.ID)
	}
	if rest := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return id == settled.ID }); len(rest) > 0 {
		text += waitAgain(rest)
	}
	return text, nil
}

func waitAgain(ids []string) string {
	const shown = 10
	if len(ids) > shown {
		return fmt.Sprintf("To go on waiting, call wait with the %d ids that you have no reply to.\n", len(ids))
	}
	return fmt.Sprintf("To go on waiting, call wait with the ids: %s.\n", strings.Join(ids, ", "))
}

type cancelArgs struct {
	ID string `json:"id" jsonschema:"the id that send gave"`
}

func (c call) cancel(ctx context.Context, in cancelArgs) (string, error) {
	t, notes, err := c.mailbox.Cancel(ctx, in.ID, false)
	if err != nil {
		return "", errors.New(explain(err))
	}
	return fmt.Sprintf("The task is %s.\n", t.State) + remarks(notes), nil
}
