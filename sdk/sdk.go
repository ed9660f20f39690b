// Package sdk is what a plugin for xfer-adapterd imports.
//
// A plugin is a program whose main function calls [Serve] with a [Handler]. The
// daemon starts one process for each handler in its config file, and calls it
// for every Handoff that the handler's rules match:
//
//	[handlers.mine]
//	plugin = "./my-plugin"
//
// While it handles a Handoff, a plugin can [Ask] another name, [Send], [Forward]
// and report [Progress]. It can also leave a task open, and answer it [Later]. To
// take corrections and ask questions, implement [Conversation]. To take settings or keep files, implement [Configurer]. To
// test a plugin, use package sdktest. "xfer plugin new DIR" writes a
// plugin and its test.
//
// The logger from hclog.FromContext(ctx) writes to the daemon's log, and so do
// plain lines on stdout and stderr. Print nothing to stdout before calling
// Serve: the first line there is the handshake.
package sdk

import (
	"context"
	"encoding/json"
	"time"
)

// A Handler acts on Handoffs.
type Handler interface {
	// Handle makes one attempt at a Handoff. A nil error means that it is done.
	// Any other error, or a panic, is retried with backoff until the handler's
	// max_attempts; [Permanent], [RetryAfter] and [NotReady] change that.
	//
	// Dispatch is at least once: after a crash, Handle may see a Handoff that
	// it has already finished. Calls overlap if the handler's concurrency is
	// above 1.
	//
	// ctx ends at the handler's timeout, when the task is cancelled or expires,
	// and when the daemon stops. For a task, [context.Cause] then gives
	// [ErrCancelled] or [ErrExpired]. If Handle has not returned three seconds
	// later, the plugin and its children are killed.
	Handle(ctx context.Context, h Handoff) (Result, error)
}

// A Worker is a [Handler] that can say that it answers tasks. If it does, it gets
// only tasks, and only from verified senders, unless the handler's kinds or
// verified = false widen that. If the handler gives a task up, that task fails.
type Worker interface {
	Handler
	// AnswersTasks is called once in each plugin process, after any Configure.
	AnswersTasks() bool
}

// HandlerFunc makes a function a [Handler].
type HandlerFunc func(ctx context.Context, h Handoff) (Result, error)

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, h Handoff) (Result, error) {
	return f(ctx, h)
}

// Kind says whether the sender of a Handoff expects a reply.
type Kind string

// The kinds of Handoff.
const (
	Task         Kind = "task"         // expects one reply
	Notification Kind = "notification" // expects none
)

// A Handoff is one message from the Inbox.
//
// ID, Summary, Document, Body, ReplyTo, Thread and Sender.Claimed are the
// sender's own text, and Record holds them all. Keep them out of shell lines,
// arguments, paths and headers.
type Handoff struct {
	// ID is chosen by the sender, so two Handoffs may share one. To recognise a
	// repeated attempt, use a hash of Record.
	ID      string
	To      string
	Kind    Kind
	Summary string
	// Document is Body below its stamps, the lines that say where the sender
	// works and what kind of Handoff this is. It is at most 16 MiB.
	Document string
	// DocumentError says why the sender's file could not be read, if so.
	DocumentError string
	// ReplyTo is the ID of the task that this Handoff answers, if any.
	ReplyTo string
	// Transport is how the Handoff arrived, such as "local".
	Transport  string
	ReceivedAt time.Time
	Sender     Sender
	// Attempt counts this handler's attempts at the Handoff, from 1.
	Attempt int
	// Record is the Handoff's line in the Inbox, without the newline. It is the
	// same on every attempt.
	Record json.RawMessage
	// Body is the document as the sender gave it. It may be empty. A patch that came
	// with it is only in Record.
	Body string
	// Thread is the ID of the first Handoff of the conversation, which may be
	// this one.
	Thread string
	// Deadline is when a task expires. It is zero if there is none.
	Deadline time.Time
	// Status is what a reply says of the task ReplyTo, if it says anything.
	Status Status
	// Hops is how many Handoffs led to this one.
	Hops int
	// Dir is the folder to work in, if the handler has the key git. It is a
	// checkout that no other running task has.
	Dir string
	// Round counts the calls for one task, from 1. It is above 1 only for a
	// [Conversation]. A repeated attempt repeats its round.
	Round int
	// Updates are new since the last round. Earlier are those before them. Once
	// their bodies pass 8 MiB, each further one is cut at 16 KiB.
	Updates, Earlier []Update

	// Urgent is true for a task that was asked with --urgent.
	Urgent bool
	// After has the answers of the tasks that this one waited for. History is its thread
	// so far, if the task is a retry or the thread was with another worker.
	After, History []Post

	// Attachments are the files that came with the Handoff.
	Attachments []Attachment
	// OutDir is a folder, if this is a task from a verified sender. The files that
	// are in it when the task's reply is sent are attached to that reply.
	OutDir string
	// Ticket is set for the same tasks, and names this one in [Daemon.Reply]. It
	// stays valid across restarts.
	Ticket string
}

// An Attachment is a file that came with a message.
type Attachment struct {
	// Name is the sender's text.
	Name string
	// Path is a private copy, which lasts until Handle returns. All the attachments
	// of one call are in one folder.
	Path string
	Size int64
}

// Sender is the label: who a Handoff claims to be from, and how far the daemon
// proved it. The zero Sender is unverified.
type Sender struct {
	// Claimed is only what the sender said. Decide by [Sender.Verified].
	Claimed string
	// Method is how the claim was proven: "process" or "signature", for
	// example. It is empty if the claim was not proven.
	Method string
	// Reason is why the claim was not proven, such as "not-holder".
	Reason string
}

// Verified returns the sender's name if the holder of that name sent the
// Handoff or vouched for it. Otherwise it returns "" and false, which means not
// proven rather than forged.
//
// It does not prove that the content is safe, nor guard against a process of
// the same OS user that takes a free name or traces its holder.
func (s Sender) Verified() (name string, ok bool) {
	if s.Method == "" || s.Claimed == "" {
		return "", false
	}
	return s.Claimed, true
}

// Result is the outcome of a successful attempt. It is ignored after an error.
type Result struct {
	// Reply, if not nil, goes back to the sender as a notification. The daemon
	// sends it only for a task from a verified sender.
	Reply *Reply
	// Disposition, if set, overrides the handler's consume key for this Handoff. A
	// task that the reply closes is taken in any case.
	Disposition Disposition
}

// A Disposition is what becomes of a Handoff in the Inbox after a success.
type Disposition string

// The dispositions.
const (
	Consume Disposition = "consume" // it is marked taken
	Leave   Disposition = "leave"   // it stays pending, for an agent to take
	// Later keeps a task open until the plugin answers it with [Daemon.Reply].
	// Meanwhile it uses none of the handler's concurrency. Save [Handoff.Ticket]
	// first, since Handle is not called for that task again. A guard, and a handler
	// with git or check, cannot answer later.
	Later Disposition = "later"
)

// Status is what a reply says of its task.
type Status string

// The statuses. All but NeedsInput close the task.
const (
	Done       Status = "done"
	Failed     Status = "failed"
	Declined   Status = "declined"
	NeedsInput Status = "needs-input" // see [Answer]
	// A plugin cannot reply with these two, but may find them in an [Outcome].
	Cancelled Status = "cancelled"
	Expired   Status = "expired"
)

// MaxDocument is the size in bytes of the largest document.
const MaxDocument = 16 << 20

// A Reply answers a task. Text that is too long, or is not valid UTF-8, makes
// the attempt a permanent failure.
type Reply struct {
	// Summary is at most 64 KiB. If empty, it is "Re: " and the task's summary.
	Summary string
	// Document arrives as it is given, below the lines that the daemon stamps on
	// it. With those it is at most 16 MiB.
	Document string
	// Status is [Done] if empty.
	Status Status
}
