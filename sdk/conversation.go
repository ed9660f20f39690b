package sdk

import (
	"context"
	"encoding/json"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// A Conversation is a [Worker] that takes further rounds. When something new is said
// in an open task, Handle is called again for that task, with the news in
// [Handoff.Updates]. Only the reply of the last round is sent.
type Conversation interface {
	Worker
	// Rounds returns the kinds of Update that start a round. It is called once in
	// each plugin process, after any Configure.
	Rounds() []UpdateKind
}

// An Update is something that was said in an open task. Its text is data, like a Handoff's.
type Update struct {
	Kind          UpdateKind
	Summary, Body string
	Attachments   []Attachment
	// Record is the Inbox line of a new correction or answer, as "xfer inbox show" prints it.
	Record json.RawMessage
}

// UpdateKind says where an [Update] comes from.
type UpdateKind string

// The kinds of Update.
const (
	// Correction is a message that the task's asker sent before the task closed.
	Correction UpdateKind = "correction"
	// Answer is the asker's first message after a reply with [NeedsInput]. Until it
	// comes, the task stays open and uses none of the handler's concurrency. A plugin
	// that takes no such round gets the answer as a Handoff of the same Thread, if
	// its handler's rules let that through.
	Answer UpdateKind = "answer"
	// FailedCheck has the output of the handler's check as its Body.
	FailedCheck UpdateKind = "check"
	// Conflict is given in a task's first round, if the changes of the tasks before it could
	// not be merged. Its Body names the files, one on each line. For a plugin that does not
	// take it, such a task fails.
	Conflict UpdateKind = "conflict"
	// Question is a reply with [NeedsInput] that the plugin gave. It is only in [Handoff.Earlier].
	Question UpdateKind = "question"
)

// A Post is something that was said in an earlier task. It is what the sender of the
// Handoff reports, and so is no more trustworthy than that sender.
type Post struct {
	// Task is the ID of that task, and Subject is its summary.
	Task, Subject string
	From          string
	// Unverified is true if From was only a claim.
	Unverified bool
	// Status is that of a reply. It is "task" for the task itself, and "" for any other message.
	Status Status
	// Text is the document, or the summary if there was none.
	Text string
}

// A RemarkKind says what a line of a transcript is.
type RemarkKind string

// The kinds of remark.
const (
	Said     RemarkKind = "text"
	UsedTool RemarkKind = "tool"
)

// Transcribe adds text to the transcript of the task that is being handled, which
// "xfer thread -f" shows. The text is cut at 64 KiB. With no text, the call only
// shows that the task is not silent. ctx must come from [Handler.Handle].
func Transcribe(ctx context.Context, kind RemarkKind, text string) {
	if a, err := attemptOf(ctx); err == nil {
		text = pluginrpc.Text(text[:min(len(text), pluginrpc.MaxSummary)])
		_, _ = a.daemon.Transcribe(context.WithoutCancel(ctx), &pluginrpc.TranscribeRequest{Token: a.token, Kind: string(kind), Text: text})
	}
}

// Usage is what a model has used. Leave a figure that is not known at zero.
type Usage struct {
	// InputTokens includes those that came from a cache.
	InputTokens, OutputTokens int64
	CostUSD                   float64
}

// ReportUsage adds u to the usage of the task that is being handled, and to the count
// for the handler's daily_tokens. It works until Handle returns, even if ctx has ended.
func ReportUsage(ctx context.Context, u Usage) error {
	a, err := attemptOf(ctx)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	resp, err := a.daemon.ReportUsage(ctx, &pluginrpc.UsageRequest{Token: a.token, InputTokens: u.InputTokens, OutputTokens: u.OutputTokens, CostUsd: u.CostUSD})
	return outcome(ctx, resp.GetFailure(), err)
}

// Approve asks the daemon's owner for permission, and waits for "xfer approve". text
// must say exactly what would be done, in at most 64 KiB. Only a task from a verified
// sender can have an approval.
//
// The wait does not count towards the handler's timeout, so it puts off the end of ctx
// and the time that its Deadline method gives.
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
