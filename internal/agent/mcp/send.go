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
)

// A message is what send and reply have in common.
type message struct {
	Summary  string `json:"summary" jsonschema:"one line"`
	Document string `json:"document,omitempty" jsonschema:"Markdown; for a task: the goal, the paths and what done means"`
	File     string `json:"file,omitempty" jsonschema:"a file of the project to send as the document"`
	Git      bool   `json:"git,omitempty" jsonschema:"add your checkout's changes; never paste a diff"`
	Keep     string `json:"keep,omitempty" jsonschema:"if it cannot be delivered now, keep trying this long, such as 1h"`
}

func (c call) draft(in message) (d mailbox.Draft, err error) {
	cwd := c.Seat.WorkDir(c.mailbox.Name())
	d = mailbox.Draft{Summary: in.Summary, Document: in.Document, Cwd: mailbox.ProjectOf(cwd)}
	if in.Git {
		d.Git = cwd
	}
	if in.Keep != "" {
		d.Keep, err = config.ParseDuration(in.Keep)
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
	Re       string `json:"re,omitempty" jsonschema:"the id of the task that this follows up"`
	Deadline string `json:"deadline,omitempty" jsonschema:"when the task expires, such as 30m"`
	Each     bool   `json:"each,omitempty" jsonschema:"give the task to every member of a @group, not one"`
	Lease    string `json:"lease,omitempty" jsonschema:"how long that one may be down, such as 10m"`
	Mesh     bool   `json:"mesh,omitempty" jsonschema:"the same as NAME@mesh"`
	Wait     int    `json:"wait_seconds,omitempty" jsonschema:"wait up to 50 seconds for the reply"`
}

func (c call) sendDraft(in sendArgs) (mailbox.Draft, error) {
	d, err := c.draft(in.message)
	d.To, d.Kind, d.Re = c.mailbox.Address(in.To), handoff.Kind(strings.ToLower(strings.TrimSpace(in.Kind))), in.Re
	d.Each = in.Each && d.Kind == handoff.Task // a notification goes to each in any case
	if in.Mesh && d.To.Route != handoff.Mesh {
		d.To = handoff.Address{Name: in.To, Route: handoff.Mesh}
	}
	switch {
	case err != nil:
	case !d.Kind.Valid():
		err = errors.New(`kind must be "task" or "notification"`)
	case in.Wait > 0 && d.To.Group && d.Kind != handoff.Task && d.Re == "":
		err = errors.New("a notification to a group has no reply to wait for; leave out wait_seconds, or send a task")
	case in.Deadline != "" && d.Kind != handoff.Task:
		err = errors.New("only a task has a deadline")
	case in.Deadline != "":
		d.Deadline, err = config.ParseDeadline(in.Deadline, time.Now())
	}
	if err == nil && in.Lease != "" {
		d.Lease, err = config.ParseDuration(in.Lease)
	}
	if err == nil && in.Wait > 0 {
		err = c.mailbox.CheckWait(d.To)
	}
	return d, err
}

func (c call) send(ctx context.Context, in sendArgs) (string, error) {
	until := time.Now().Add(waitFor(in.Wait))
	d, err := c.sendDraft(in)
	if err != nil {
		return "", failure(err)
	}
	verb, awaited := c.mailbox.Ask, []string(nil)
	if d.Kind != handoff.Task {
		verb = c.mailbox.Tell
		if t, _ := c.mailbox.Task(d.Re); d.Re != "" && t.From.Here() && t.From.Name == c.mailbox.Name() {
			awaited = []string{t.ID} // this answers its question, and the task goes on
		} else if in.Wait > 0 {
			return c.tellAndWait(ctx, d, until)
		}
	} else if in.Mesh && d.Re == "" && d.Deadline.IsZero() && c.meshStatus() == "" {
		verb = c.mailbox.Send // Ask refuses a task whose reply cannot come back, which this flag has always allowed
	}
	sent, err := verb(ctx, d)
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
	return answer + "Your Handoff was " + text, nil
}

// tellAndWait waits for the reply to a notification, which no task follows.
func (c call) tellAndWait(ctx context.Context, d mailbox.Draft, until time.Time) (string, error) {
	var sent mailbox.Sent
	var sendErr error
	d.ReplyTo = d.Re
	answer, err := c.takeOne(ctx, until, true, func(_ context.Context, deliver deliverer) error {
		// With the request's context, the end of the wait does not cut the send short.
		_, err, waitErr := c.mailbox.SendAndWait(ctx, d, time.Until(until), func(s mailbox.Sent) error {
			sent = s
			return nil
		}, mailbox.Wait{Deliver: deliver.replies()})
		if err != nil {
			sendErr = err
		}
		return waitErr
	})
	if sent.ID == "" {
		return "", failure(cmp.Or(sendErr, err))
	}
	text, _ := sentText(sent, nil)
	if err != nil {
		answer = "The wait for its reply failed: " + explain(err)
	}
	return cmp.Or(answer, "No verified reply yet. Do not send again: call take.\n") + "Your Handoff was " + text, nil
}

type replyArgs struct {
	ID string `json:"id" jsonschema:"the id of the task"`
	message
	Status string `json:"status,omitempty" jsonschema:"done (default), failed, declined, needs-input (a question) or working (progress)"`
}

func (c call) reply(ctx context.Context, in replyArgs) (string, error) {
	d, err := c.draft(in.message)
	if err == nil && in.Status != "" {
		d.Status, err = task.ParseStatus(in.Status)
	}
	if err != nil {
		return "", failure(err)
	}
	return sentText(c.mailbox.Reply(ctx, in.ID, d))
}

// failure puts the outcome first.
func failure(err error) error {
	return fmt.Errorf("%s\n%s", transport.OutcomeOf(err), explain(err))
}

// sharesText says what came of a Handoff to every member of a group. It is an
// error only if none was reached, or a model would send it to the others again.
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

// remarks are the Mailbox's notes, which can quote a peer.
func remarks(notes []string) string {
	if len(notes) == 0 {
		return ""
	}
	return fenced(newFence(), cut(inert.Line(strings.Join(notes, "; ")), 600, 0))
}
