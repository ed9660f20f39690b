package sdk

import (
	"context"
	"encoding/json"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// A Conversation is a [Worker] that can work on a task in several rounds. Each round is one call of
// Handle. When an open task gets an [Update], such as a correction, the daemon calls Handle again for
// that task, with the update in [Handoff.Updates]. Only the last round's reply is sent.
type Conversation interface {
	Worker
	// Rounds returns the kinds of Update that should start a new round. It is called once in each plugin
	// process, after Configure if the plugin has that method.
	Rounds() []UpdateKind
}

// An Update is new information about an open task, such as a correction or an answer. Treat its text as
// untrusted, like the text of a Handoff.
type Update struct {
	Kind          UpdateKind
	Summary, Body string
	Attachments   []Attachment
	// Record is the update's Inbox line, in the form that "xfer inbox show" prints. It is set only for a
	// new correction or answer.
	Record json.RawMessage
}

// UpdateKind says where an [Update] comes from.
type UpdateKind string

// The kinds of Update.
const (
	// Correction is a message that the task's asker sent before the task closed.
	Correction UpdateKind = "correction"
	// Answer is the asker's first message after the plugin replied with [NeedsInput]. Until the answer
	// arrives, the task stays open and does not count towards the handler's concurrency. If the plugin
	// does not list Answer in Rounds, it receives the answer as a separate Handoff with the same Thread,
	// provided that the handler's rules match that Handoff.
	Answer UpdateKind = "answer"
	// FailedCheck means that the handler's check command failed. Body is the check's output.
	FailedCheck UpdateKind = "check"
	// Conflict means that the changes from the task's prerequisites could not be merged. It comes in the
	// task's first round, and Body lists the conflicting files, one on each line. If the plugin does not
	// list Conflict in Rounds, such a task fails.
	Conflict UpdateKind = "conflict"
	// Question is the plugin's own earlier reply with [NeedsInput]. It appears only in
	// [Handoff.Earlier].
	Question UpdateKind = "question"
)

// A Post is a message from an earlier task. The sender of the Handoff supplies it, so a Post is no more
// trustworthy than that sender.
type Post struct {
	// Task is the ID of the earlier task, and Subject is that task's summary.
	Task, Subject string
	From          string
	// Unverified is true if the name in From was claimed but not proven.
	Unverified bool
	// Status is the reply's status if the Post is a reply, "task" if it is the task itself, and "" for
	// any other message.
	Status Status
	// Text is the message's document, or its summary if it had no document.
	Text string
}

// A RemarkKind says what a transcript entry records: text that the worker wrote, or a tool that it used.
// See [Transcribe].
type RemarkKind string

// The kinds of remark.
const (
	Said     RemarkKind = "text"
	UsedTool RemarkKind = "tool"
)

// Transcribe appends text to the transcript of the current task, which "xfer thread -f" shows. The text
// is truncated to 64 KiB. If text is empty, the call only tells the daemon that the task is still
// active. ctx must come from [Handler.Handle]. Errors are ignored.
func Transcribe(ctx context.Context, kind RemarkKind, text string) {
	if a, err := attemptOf(ctx); err == nil {
		text = pluginrpc.Text(text[:min(len(text), pluginrpc.MaxSummary)])
		_, _ = a.daemon.Transcribe(context.WithoutCancel(ctx), &pluginrpc.TranscribeRequest{Token: a.token, Kind: string(kind), Text: text})
	}
}

// Usage is the tokens and money that a model has used. Leave a field at zero if its value is unknown.
type Usage struct {
	// InputTokens includes cached input tokens.
	InputTokens, OutputTokens int64
	CostUSD                   float64
}

// ReportUsage adds u to the usage of the current task, and counts it towards the handler's daily_tokens
// limit. ctx must come from [Handler.Handle]. ReportUsage works until Handle returns, even if ctx has
// ended.
func ReportUsage(ctx context.Context, u Usage) error {
	a, err := attemptOf(ctx)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	resp, err := a.daemon.ReportUsage(ctx, &pluginrpc.UsageRequest{Token: a.token, InputTokens: u.InputTokens, OutputTokens: u.OutputTokens, CostUsd: u.CostUSD})
	return outcome(ctx, resp.GetFailure(), err)
}

// Approve asks the daemon's owner for permission, and blocks until the owner grants or refuses it with
// "xfer approve". text must say exactly what the plugin would do, in at most 64 KiB. ctx must come from
// [Handler.Handle]. Unless the current Handoff is a task from a verified sender, Approve returns a
// [Permanent] error.
//
// The handler's timeout is paused during the wait. So ctx times out later, and ctx.Deadline returns a
// later time than it did before the call.
func Approve(ctx context.Context, text string) (granted bool, err error) {
	a, err := attemptOf(ctx)
	if err != nil {
		return false, err
	}
	call, done := a.wait(ctx)
	defer done()
	resp, err := a.daemon.Approve(call, &pluginrpc.ApproveRequest{Token: a.token, Text: pluginrpc.Text(text)})
	return resp.GetGranted(), outcome(ctx, resp.GetFailure(), err)
}
