package mailbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// A Draft is the input to every verb that sends. Only To and Summary are required, and a reply does not need To.
type Draft struct {
	// ID is the id of the Handoff. It is usually empty, and then a new id is generated.
	ID       string
	To       handoff.Address
	Summary  string
	Document string
	// Verbatim sends every byte of Document. Otherwise a leading BOM, and the stamps of
	// an earlier send, are dropped.
	Verbatim bool
	// Git is a folder in the checkout whose changes are sent with the Handoff. To send changes that were collected
	// earlier, set Changes, or set Patch to their encoded block.
	Git, Patch  string
	Changes     *workspace.Changes
	Attachments []handoff.Attachment
	// Background is the encoded background block of a task that is being forwarded.
	Background string
	// AnsweredBy is set on a reply that passes back the answer to a forwarded task. It names who gave that answer.
	AnsweredBy string
	// Cwd is the sender's working directory, if that differs from the one of the name's holder.
	Cwd string

	// Re is the id of the task or Handoff that an ask or a tell follows up.
	Re string
	// Hops counts the Handoffs that led to this one. Set it if the count is higher than the verb can work out by
	// itself.
	Hops int
	// Keep is how long to go on trying if the Handoff cannot be delivered at once.
	Keep time.Duration
	// IfRunning fails the send if it would otherwise be stored for a name that is down.
	IfRunning bool
}

// CheckSize returns an error if d's attachments are past their limits, or do not fit beside its document and patch.
func (d *Draft) CheckSize() error {
	const stamps = 8 << 10
	size := stamps + len(d.Document) + len(d.Background) + len(d.Patch)
	for _, piece := range handoff.AttachmentBlock(d.Attachments) {
		size += len(piece)
	}
	if err := handoff.CheckAttachments(d.Attachments); err != nil || size <= handoff.MaxDocument {
		return err
	}
	return fmt.Errorf("the attachments, the document and any patch are too large together: %d bytes when encoded, and the limit is %d", size, handoff.MaxDocument)
}

// Sent is the result of sending a Draft.
type Sent struct {
	ID string
	To handoff.Address
	transport.Receipt
	// Changes and Commits describe the patch that was sent for Draft.Git.
	Changes []handoff.Change
	Commits []handoff.Commit
	// Each has the result for each member if the Draft was sent to every member of a group. ID is then empty.
	Each []Share
	// task is the task that the Handoff was about, in its state after the send.
	task task.Task
}

// A message is a Draft, together with what its verb has decided about it.
type message struct {
	Draft
	kind    handoff.Kind
	replyTo string
	terms   *handoff.Terms
	// claimOnly sends under the name without proving it, as pi-xfer does. If it is false, the send fails unless
	// the receiver can verify the sender.
	claimOnly bool

	// opens is the task that the message creates, and about is the task that it concerns.
	opens *task.Task
	about task.Task
	// answers is the Handoff that the message replies to.
	answers *store.Entry
	// plan is set if the message is held until other tasks are done, or must carry something from them. after
	// lists the tasks that the message waits for.
	plan  *ledger.Plan
	after []task.Task
	// notes are warnings for the sender.
	notes []string
	// label is set if the sender is not this process, and was verified earlier.
	label *handoff.Label
}

// ReadDocument reads the file at path, or stdin for "-". If the file is too large, it reads only one byte past the
// limit, which is enough to make a send refuse the document.
func ReadDocument(path string, stdin io.Reader) (string, error) {
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer f.Close()
		stdin = f
	}
	data, err := io.ReadAll(io.LimitReader(stdin, handoff.MaxDocument+1))
	return string(data), err
}

// Compose returns the Handoff that [Mailbox.Send] would send.
func (m *Mailbox) Compose(d Draft, kind handoff.Kind) (handoff.Handoff, error) {
	return m.compose(message{Draft: d, kind: kind, claimOnly: true})
}

// compose gives a message its id, stamps its document, adds its attachments and its patch, and checks the limits.
func (m *Mailbox) compose(msg message) (handoff.Handoff, error) {
	h := handoff.Handoff{
		ID: cmp.Or(msg.ID, handoff.NewID()), From: m.name, To: msg.To.Name, Kind: msg.kind, ReplyTo: msg.replyTo,
		Summary: strings.TrimSpace(msg.Summary), Document: msg.Document, Hops: max(msg.Hops, m.hops),
	}
	switch {
	case h.To == "" || h.Summary == "":
		return h, transport.Permanent(errors.New("the target and the summary must not be empty"))
	case len(h.Document) >= handoff.MaxDocument:
		return h, transport.Permanent(fmt.Errorf("the document is too large: the limit is %d bytes, stamps included", handoff.MaxDocument))
	case !utf8.ValidString(h.Document):
		return h, transport.Permanent(errors.New("the document is not UTF-8; send the file as an attachment, with --attach, or if it is text, convert it with iconv"))
	case !utf8.ValidString(h.Summary + " " + h.From + " " + h.To + " " + h.ReplyTo):
		return h, transport.Permanent(errors.New("the summary or a name is not UTF-8"))
	}
	if !msg.Verbatim {
		h.Document = handoff.Unstamped(h.Document, msg.claimOnly)
	}
	if err := msg.CheckSize(); len(msg.Attachments) > 0 && err != nil {
		return h, transport.Permanent(err)
	}
	var blocks []string
	if len(msg.Attachments) > 0 || msg.Background != "" || msg.Patch != "" {
		msg.terms = new(*cmp.Or(msg.terms, new(handoff.Terms)))
		blocks = msg.terms.Measure(msg.Attachments, msg.Background, msg.Patch)
	}
	h.Stamp(workspace.OriginOf(cmp.Or(msg.Cwd, m.dir.Metadata(m.name).Cwd)), msg.terms)
	if blocks != nil {
		h.Document = strings.Join(append([]string{h.Document}, blocks...), "")
	}
	if err := h.Check(); err != nil {
		return h, transport.Permanent(err)
	}
	return h, nil
}
