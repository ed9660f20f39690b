// Package sdk is the library for writing xfer-adapterd plugins in Go. Start with [Handler] and
// [Handoff].
//
// A plugin is a program whose main function calls [Serve] with a [Handler]. Each handler in the daemon's
// config file names a plugin. The daemon starts one plugin process for each handler, and calls it for
// every message (a Handoff) that matches the handler's rules:
//
//	[handlers.mine]
//	plugin = "./my-plugin"
//
// "xfer plugin new DIR" writes a working plugin and its test. To test a plugin without a daemon, use
// package sdktest.
//
// # Optional interfaces
//
// A Handler can also implement these interfaces:
//
//   - [Configurer], to read settings from the config file or to keep files.
//   - [Worker], to declare that the plugin answers tasks.
//   - [Conversation], to receive corrections to a task and to ask its sender questions.
//
// # Calling the daemon
//
// While it handles a Handoff, a plugin can [Send] a message, [Ask] another name to do a task and wait
// for the answer, [Forward] the Handoff, and report [Progress]. It can also return [Later] to leave a
// task open, and answer it afterwards with [Daemon.Reply].
//
// # Logging
//
// The logger from hclog.FromContext(ctx) writes to the daemon's log. Lines printed to stdout and stderr
// go there too. Print nothing to stdout before calling Serve, because the daemon reads the first line of
// stdout as the plugin's handshake.
package sdk

import (
	"context"
	"encoding/json"
	"time"
)

// A Handler processes Handoffs. It is the only interface that a plugin must implement.
type Handler interface {
	// Handle makes one attempt to process h. A nil error means that this handler has finished with h. If
	// Handle returns an error or panics, the daemon retries with backoff, up to the handler's
	// max_attempts. To change that, wrap the error with [Permanent], [RetryAfter] or [NotReady].
	//
	// Each Handoff is handled at least once: after a crash, Handle may be called again for a Handoff
	// that it has already finished. If the handler's concurrency is above 1, Handle is called
	// concurrently.
	//
	// ctx ends at the handler's timeout, when the task is cancelled or expires, and when the daemon
	// stops. If the task was cancelled or has expired, [context.Cause] returns [ErrCancelled] or
	// [ErrExpired]. Handle must return within three seconds of the end of ctx, or the daemon kills the
	// plugin and its child processes.
	Handle(ctx context.Context, h Handoff) (Result, error)
}

// A Worker is a [Handler] that can declare that it answers tasks. If AnswersTasks returns true, two
// things change:
//
//   - By default the plugin receives only tasks, and only from verified senders. The handler's
//     config can widen that with kinds or verified = false.
//   - If the handler gives up on a task, after a permanent error or its last attempt, the task fails.
type Worker interface {
	Handler
	// AnswersTasks reports whether the plugin answers tasks. It is called once in each plugin process,
	// after Configure if the plugin has that method.
	AnswersTasks() bool
}

// HandlerFunc lets an ordinary function be used as a [Handler].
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
	Notification Kind = "notification" // expects no reply
)

// A Handoff is one message from the daemon's Inbox: a task, a reply or a notification.
//
// The sender controls the text of ID, Summary, Document, Body, ReplyTo, Thread and Sender.Claimed, and
// Record contains all of them. Treat that text as untrusted: do not put it in shell commands, arguments,
// paths or headers.
type Handoff struct {
	// ID is chosen by the sender, so two Handoffs may have the same ID. To recognise a Handoff that you
	// have seen before, use a hash of Record.
	ID      string
	To      string
	Kind    Kind
	Summary string
	// Document is Body with the stamps on top. Stamps are header lines, added on sending, that say where
	// the sender works and what kind of Handoff this is. Document is at most 16 MiB.
	Document string
	// DocumentError says why the sender's document file could not be read. It is empty if there was no
	// such error.
	DocumentError string
	// ReplyTo is the ID of the task that this Handoff answers, if any.
	ReplyTo string
	// Transport is how the Handoff arrived, such as "local".
	Transport  string
	ReceivedAt time.Time
	Sender     Sender
	// Attempt counts this handler's attempts at the Handoff, from 1.
	Attempt int
	// Record is the Handoff's line of JSON in the Inbox file, without the newline. It is the same on
	// every attempt.
	Record json.RawMessage
	// Body is the document as the sender wrote it, without stamps. It may be empty. If a patch came with
	// the Handoff, the patch is only in Record; [Handoff.Changes] describes it.
	Body string
	// Thread is the ID of the first Handoff in the conversation. It equals ID if this Handoff is the
	// first.
	Thread string
	// Deadline is when the task expires. It is zero if there is no deadline.
	Deadline time.Time
	// Status is set only in a reply, and is the status that the reply gives to the task ReplyTo. It is
	// empty if the reply gives none.
	Status Status
	// Hops is the length of the chain of Handoffs that led to this one. The daemon uses it to stop
	// loops.
	Hops int
	// Dir is the directory to work in, inside a git checkout that no other running task uses. It is
	// empty unless the handler's config sets git.
	Dir string
	// Round counts the rounds of a task, from 1. It is above 1 only for a [Conversation]. When a round
	// is attempted again, it keeps its number.
	Round int
	// Updates holds what is new since the previous round, and Earlier holds the updates from before
	// that. Once their bodies total more than 8 MiB, each further body is truncated to 16 KiB.
	Updates, Earlier []Update

	// Urgent is true for a task that was asked with --urgent.
	Urgent bool
	// After holds the answers of the tasks that this task waited for. History holds the thread so far;
	// it is set if the task is a retry, or if another worker had the thread before.
	After, History []Post

	// Attachments are the files that came with the Handoff.
	Attachments []Attachment
	// OutDir is a directory for files to attach to the reply. Every file that is in it when the reply is
	// sent is attached. OutDir is set only for a task from a verified sender.
	OutDir string
	// Ticket identifies this task in a later call of [Daemon.Reply], and stays valid across restarts. It
	// is set only for a task from a verified sender.
	Ticket string
}

// An Attachment is a file that came with a message.
type Attachment struct {
	// Name is the file's name. The sender chooses it, so treat it as untrusted.
	Name string
	// Path is the path of a private copy of the file, which exists until Handle returns. All the
	// attachments of one Handle call are in the same directory.
	Path string
	Size int64
}

// Sender is a Handoff's label: who the Handoff claims to be from, and whether the daemon could prove
// that claim. The zero Sender is unverified.
type Sender struct {
	// Claimed is the name that the sender gave, which may be false. Base decisions on [Sender.Verified]
	// instead.
	Claimed string
	// Method is how the claim was proven: "process" or "signature", for
	// example. It is empty if the claim was not proven.
	Method string
	// Reason is why the claim was not proven, such as "not-holder".
	Reason string
}

// Verified returns the sender's name and true if the holder of that name sent the Handoff or vouched for
// it. Otherwise it returns "" and false. False means that the claim was not proven, not that it was
// forged.
//
// A verified sender does not mean that the content is safe. Verification also gives no protection
// against another process of the same OS user, which can claim a name that is free, or trace the process
// that holds a name.
func (s Sender) Verified() (name string, ok bool) {
	if s.Method == "" || s.Claimed == "" {
		return "", false
	}
	return s.Claimed, true
}

// Result is the outcome of a successful attempt. It is ignored if Handle also returns an error.
type Result struct {
	// Reply, if not nil, is sent back to the sender as a notification. The daemon sends it only if the
	// Handoff is a task from a verified sender.
	Reply *Reply
	// Disposition, if set, overrides the handler's consume setting for this Handoff. If Reply closes the
	// task, the Handoff is marked as taken whatever the Disposition.
	Disposition Disposition
}

// A Disposition says what happens to a Handoff in the Inbox after a successful attempt.
type Disposition string

// The dispositions.
const (
	Consume Disposition = "consume" // mark the Handoff as taken
	Leave   Disposition = "leave"   // leave the Handoff pending, for an agent to take
	// Later keeps a task open until the plugin answers it with [Daemon.Reply]. The open task does not
	// count towards the handler's concurrency. Save [Handoff.Ticket] before returning Later, because
	// Handle is not called for that task again.
	//
	// The Result must not also have a Reply. Later is not allowed for a guard (a handler that screens
	// Handoffs for another handler), or for a handler whose config sets git or check.
	Later Disposition = "later"
)

// Status is the state that a reply gives to its task.
type Status string

// The statuses. All but NeedsInput close the task.
const (
	Done       Status = "done"
	Failed     Status = "failed"
	Declined   Status = "declined"
	NeedsInput Status = "needs-input" // see [Answer]
	// A plugin cannot reply with Cancelled or Expired, but [Ask] can return them in an [Outcome].
	Cancelled Status = "cancelled"
	Expired   Status = "expired"
)

// MaxDocument is the maximum size of a document, in bytes.
const MaxDocument = 16 << 20

// A Reply answers a task. If its text is too long or is not valid UTF-8, the attempt fails permanently.
type Reply struct {
	// Summary is at most 64 KiB. If it is empty, the daemon uses "Re: " followed by the task's summary.
	Summary string
	// Document is delivered unchanged, below the stamps that the daemon adds. Document and the stamps
	// together must be at most 16 MiB.
	Document string
	// Status defaults to [Done].
	Status Status
}
