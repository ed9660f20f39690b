package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// A message holds the arguments that the send and reply tools have in common.
type message struct {
	Summary  string   `json:"summary" jsonschema:"one line"`
	Document string   `json:"document,omitempty" jsonschema:"Markdown; for a task: the goal, the paths and what done means"`
	File     string   `json:"file,omitempty" jsonschema:"a file of the project to send as the document"`
	Attach   []string `json:"attach,omitempty" jsonschema:"paths of files to send too, such as images"`
	Git      bool     `json:"git,omitempty" jsonschema:"add your checkout's changes; never paste a diff"`
	Keep     string   `json:"keep,omitempty" jsonschema:"if it cannot be delivered now, keep trying this long, such as 1h"`
}

func (c call) draft(in message) (d mailbox.Draft, err error) {
	cwd := c.Seat.WorkDir(c.mailbox.Name())
	d = mailbox.Draft{Summary: in.Summary, Document: in.Document, Cwd: workspace.ProjectOf(cwd)}
	if in.Git {
		d.Git = cwd
	}
	if in.Keep != "" {
		d.Keep, err = config.ParseDuration(in.Keep)
	}
	if err == nil {
		d.Attachments, err = readAttachments(in.Attach, cwd)
	}
	switch {
	case err != nil || in.File == "":
	case in.Document != "":
		err = errors.New("give document or file, not both")
	default:
		d.Document, err = readFile(in.File, cwd)
	}
	return d, err
}

type sendArgs struct {
	To   string `json:"to" jsonschema:"a name or @group from peers"`
	Kind string `json:"kind" jsonschema:"task (expects a reply) or notification"`
	message
	Re       string   `json:"re,omitempty" jsonschema:"the id of the task that this follows up"`
	After    []string `json:"after,omitempty" jsonschema:"ids of your tasks to wait for; it gets their answers and changes"`
	Urgent   bool     `json:"urgent,omitempty" jsonschema:"go before tasks not yet begun"`
	Deadline string   `json:"deadline,omitempty" jsonschema:"when the task expires, such as 30m"`
	Each     bool     `json:"each,omitempty" jsonschema:"give the task to every member of a @group, not one"`
	Lease    string   `json:"lease,omitempty" jsonschema:"how long that one may be down, such as 10m"`
	Mesh     bool     `json:"mesh,omitempty" jsonschema:"the same as NAME@mesh"`
	Wait     int      `json:"wait_seconds,omitempty" jsonschema:"wait up to 50 seconds for the reply"`
}

// A request holds the validated arguments of the send tool.
type request struct {
	mailbox.Draft
	mailbox.AskOptions
	kind handoff.Kind
}

func (c call) sendRequest(in sendArgs) (r request, err error) {
	r.Draft, err = c.draft(in.message)
	r.To, r.kind, r.Re, r.Each = c.mailbox.Address(in.To), handoff.Kind(strings.ToLower(strings.TrimSpace(in.Kind))), in.Re, in.Each
	r.After, r.Urgent = in.After, in.Urgent
	if in.Mesh && r.To.Route != handoff.Mesh {
		r.To = handoff.Address{Name: in.To, Route: handoff.Mesh}
	}
	switch {
	case err != nil:
	case !r.kind.Valid():
		err = errors.New(`kind must be "task" or "notification"`)
	case in.Wait > 0 && r.To.Group && r.kind != handoff.Task && r.Re == "":
		err = errors.New("a notification to a group has no reply to wait for; leave out wait_seconds, or send a task")
	case in.Deadline != "" && r.kind != handoff.Task:
		err = errors.New("only a task has a deadline")
	case (len(in.After) > 0 || in.Urgent) && r.kind != handoff.Task:
		err = errors.New("only a task can have after or urgent")
	case in.Deadline != "":
		r.Deadline, err = config.ParseDeadline(in.Deadline, time.Now())
	}
	if err == nil && in.Lease != "" {
		r.Lease, err = config.ParseDuration(in.Lease)
	}
	if err == nil && in.Wait > 0 {
		err = c.mailbox.CheckWait(r.To)
	}
	return r, err
}

func (c call) send(ctx context.Context, in sendArgs) (string, error) {
	until := time.Now().Add(waitFor(in.Wait))
	r, err := c.sendRequest(in)
	if err != nil {
		return "", failure(err)
	}
	var sent mailbox.Sent
	var awaited []string
	switch {
	case r.kind != handoff.Task:
		if r.Re != "" {
			if t, _ := c.mailbox.SyncTask(r.Re); t.From == (handoff.Address{Name: c.mailbox.Name()}) {
				awaited = []string{t.ID} // This answers the worker's question, so keep waiting for the same task.
			}
		}
		if awaited == nil && in.Wait > 0 {
			return c.tellAndWait(ctx, r.Draft, until)
		}
		sent, err = c.mailbox.Tell(ctx, r.Draft)
	case in.Mesh && r.Re == "" && r.Deadline.IsZero() && len(r.After) == 0 && c.meshStatus() == "": // Ask would refuse, since no reply can come back.
		sent, err = c.mailbox.Send(ctx, r.Draft, mailbox.SendOptions{Kind: r.kind})
	default:
		sent, err = c.mailbox.Ask(ctx, r.Draft, r.AskOptions)
	}
	text, err := sentText(sent, err)
	if err != nil || in.Wait <= 0 {
		return text, err
	}
	if awaited == nil {
		awaited = sent.IDs()
	}
	answer, err := c.await(ctx, awaited, until, true)
	if err != nil {
		answer = "The wait for its reply failed: " + err.Error()
	}
	return answer + "Your message was " + text, nil
}

// tellAndWait sends a notification and waits for a reply to it. No task tracks a notification, so await cannot be
// used.
func (c call) tellAndWait(ctx context.Context, d mailbox.Draft, until time.Time) (string, error) {
	var sent mailbox.Sent
	var sendErr error
	answer, err := c.takeOne(ctx, until, true, func(_ context.Context, deliver deliverer) error {
		// Use the request's context, so that the wait's deadline does not interrupt the send.
		var err error
		_, sendErr, err = c.mailbox.SendAndWait(ctx, d, mailbox.SendOptions{Kind: handoff.Notification, ReplyTo: d.Re}, time.Until(until), func(s mailbox.Sent) error {
			sent = s
			return nil
		}, mailbox.Wait{Deliver: deliver.replies()})
		return err
	})
	if sent.ID == "" {
		return "", failure(cmp.Or(sendErr, err))
	}
	text, _ := sentText(sent, nil)
	if err != nil {
		answer = "The wait for its reply failed: " + explain(err)
	}
	return cmp.Or(answer, "No verified reply yet. Do not send again: call take.\n") + "Your message was " + text, nil
}

type replyArgs struct {
	ID string `json:"id" jsonschema:"the id of the task"`
	message
	Status string `json:"status,omitempty" jsonschema:"done (default), failed, declined, needs-input (a question) or working (progress)"`
}

func (c call) reply(ctx context.Context, in replyArgs) (string, error) {
	d, err := c.draft(in.message)
	var status task.State
	if err == nil && in.Status != "" {
		status, err = task.ParseStatus(in.Status)
	}
	if err != nil {
		return "", failure(err)
	}
	return sentText(c.mailbox.Reply(ctx, in.ID, status, d))
}

// failure returns the tool's error for a failed send, with the outcome on the first line.
func failure(err error) error {
	return fmt.Errorf("%s\n%s", transport.OutcomeOf(err), explain(err))
}

// sharesText describes the result of sending a Handoff to every member of a group. It returns an error only if no
// member was reached. After a partial failure, an error would make the model resend to members that already have
// it.
func sharesText(sent mailbox.Sent, err error) (string, error) {
	reached := len(sent.IDs())
	if reached == 0 {
		return "", failure(err)
	}
	var failed, shares []string
	for _, share := range sent.Each {
		if share.Err != nil {
			failed = append(failed, fmt.Sprintf("%q %s: %v", share.To, share.Outcome, share.Err))
		} else {
			shares = append(shares, fmt.Sprintf("%q %s, with id %s", share.To, share.Outcome, share.ID))
		}
	}
	return fmt.Sprintf("sent to each member, and reached %d of %d.\n", reached, len(sent.Each)) + remarks(slices.Concat(failed, shares, sent.Notes)), nil
}

func sentText(sent mailbox.Sent, err error) (string, error) {
	if sent.Each != nil {
		return sharesText(sent, err)
	}
	if err != nil {
		return "", failure(err)
	}
	text := fmt.Sprintf("%s, with id %s", cmp.Or(sent.Word, sent.Outcome), sent.ID)
	if sent.Label != nil {
		text += ", as " + sent.Label.Verdict()
	}
	text += ".\n" + remarks(sent.Notes)
	if len(sent.Changes) > 0 {
		text += fmt.Sprintf("Files in its patch: %d.\n", len(sent.Changes)) + fenced(newFence(), cut(inert.Line(fmt.Sprintf("%q", sent.Changes)), 600, 0))
	}
	return text, nil
}

// remarks formats the Mailbox's notes. They are fenced, because they can quote a peer.
func remarks(notes []string) string {
	if len(notes) == 0 {
		return ""
	}
	return fenced(newFence(), cut(inert.Line(strings.Join(notes, "; ")), 600, 0))
}
