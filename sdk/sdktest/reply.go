package sdktest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/attach"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A Reply is a reply as the asker of a task would receive it.
type Reply struct {
	// Task is the ID of the task.
	Task string
	// Reply is the plugin's reply, with the default Summary and Status filled in.
	sdk.Reply
	// Files holds the content of each attachment, by name.
	Files map[string][]byte
}

// Replies returns the replies that the daemon would have sent so far, in order, including those from
// [sdk.Daemon.Reply]. Only a task from a verified sender gets a reply.
func (p *Plugin) Replies() []Reply {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.replies)
}

// A task is the state of a task from a verified sender.
type task struct {
	// last is the Handoff of the latest round. question holds the question that ended that round, if
	// any.
	last     sdk.Handoff
	question []sdk.Update
	closed   bool
	// cancelled is true if the test has cancelled it.
	cancelled bool
}

// open returns the state of the task h, and sets h's Ticket and OutDir as the daemon would. It returns
// nil if h is not a task from a verified sender.
func (p *Plugin) open(h *sdk.Handoff) *task {
	if _, verified := h.Sender.Verified(); !verified || h.Kind != sdk.Task {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	h.Ticket = fmt.Sprintf("%.8x", sha256.Sum256(h.Record))
	t := cmp.Or(p.tasks[h.Ticket], new(task))
	if h.OutDir = cmp.Or(h.OutDir, t.last.OutDir); h.OutDir == "" {
		h.OutDir = p.t.TempDir()
	}
	t.last, p.tasks[h.Ticket] = *h, t
	return t
}

// endRound records the reply of a round, if there is one.
func (p *Plugin) endRound(t *task, reply *sdk.Reply) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.question = nil; reply == nil {
		return nil
	}
	if reply.Status == sdk.NeedsInput {
		t.question = []sdk.Update{{Kind: sdk.Question, Summary: reply.Summary, Body: reply.Document}}
	}
	return p.reply(t, *reply, nil)
}

func (p *Plugin) replyLater(ticket string, reply sdk.Reply, attach []string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch t := p.tasks[ticket]; {
	case t == nil:
		return sdk.Permanent(errors.New("no task of this handler has that ticket"))
	case !t.closed && t.cancelled:
		return sdk.Permanent(fmt.Errorf("the task %s is cancelled", t.last.ID))
	case !t.closed && !t.last.Deadline.IsZero() && time.Now().After(t.last.Deadline):
		return sdk.Permanent(fmt.Errorf("the task %s is expired", t.last.ID))
	default:
		return p.reply(t, reply, attach)
	}
}

// Cancel cancels the task with the given id, which the plugin has left open with [sdk.Later]. A later
// [sdk.Daemon.Reply] for that task returns a permanent error.
func (p *Plugin) Cancel(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.tasks {
		t.cancelled = t.cancelled || t.last.ID == id
	}
}

// reply records a reply, with the files at paths and those in the task's OutDir. The caller holds p.mu.
func (p *Plugin) reply(t *task, reply sdk.Reply, paths []string) error {
	if t.closed {
		return nil
	}
	entries, _ := os.ReadDir(t.last.OutDir) // A folder that was removed has no files.
	for _, entry := range entries {
		paths = append(paths, filepath.Join(t.last.OutDir, entry.Name()))
	}
	files, err := readFiles(paths)
	if err != nil {
		return err
	}
	reply.Summary, reply.Status = cmp.Or(reply.Summary, "Re: "+t.last.Summary), cmp.Or(reply.Status, sdk.Done)
	t.closed, p.replies = reply.Status != sdk.NeedsInput, append(p.replies, Reply{t.last.ID, reply, files})
	return nil
}

// readFiles reads the files to attach, and rejects any that the daemon would reject.
func readFiles(paths []string) (map[string][]byte, error) {
	attachments, err := attach.Read(paths...)
	if err != nil {
		return nil, sdk.Permanent(err)
	}
	files := map[string][]byte{}
	for _, a := range attachments {
		var content bytes.Buffer
		if _, err := a.WriteTo(&content); err != nil {
			return nil, err
		}
		files[a.Name] = content.Bytes()
	}
	if err := handoff.CheckAttachments(attachments); err != nil {
		return nil, sdk.Permanent(err)
	}
	return files, nil
}
