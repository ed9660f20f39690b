package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// SendFlags are the flags that "send" and "mesh send" share.
type SendFlags struct {
	kind, from, replyTo string
	waitReply, keep     time.Duration
	anySender           bool
}

func sendCommand(p *Place) *cobra.Command {
	var f SendFlags
	cmd := &cobra.Command{
		Use:   "send TARGET FILE|- SUMMARY… --kind task|notification",
		Short: "send under any name, verified or not; prefer ask or tell",
		Long: `send under any name, verified or not; prefer ask or tell

FILE is the Markdown document, or - for stdin. It prints the id and the outcome:
"delivered" means on the receiver's disk, and "queued" in your own outbox. After
a failure, "not-delivered" means that nothing arrived; "unknown" that it may have.`,
		Example: `  xfer send worker plan.md Review the plan --kind task
  git diff | xfer send worker - Check this --kind task --wait-reply 10m`,
		Args: Operands(3, -1), Annotations: TakesWords, ValidArgsFunction: p.completeTarget,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.Send(cmd, p, handoff.Local, nil, args)
		},
	}
	f.Register(cmd, p)
	return cmd
}

// Register adds the flags to cmd.
func (f *SendFlags) Register(cmd *cobra.Command, p *Place) {
	cmd.Flags().StringVar(&f.kind, "kind", "", "the `KIND`: task (expects one reply) or notification")
	cmd.Flags().StringVar(&f.from, "from", "", "the `NAME` to claim (default: your own, else unknown)")
	cmd.Flags().StringVar(&f.replyTo, "reply-to", "", "the `ID` of the message that this answers")
	cmd.Flags().Var(durationFlag(&f.waitReply), "wait-reply", "wait this long for the reply, then take and print it; exit 3 if none comes")
	cmd.Flags().BoolVar(&f.anySender, "any-sender", false, "with --wait-reply, accept a reply that is not verified")
	keepFlag(cmd, &f.keep)
	CompleteFlag(cmd, "kind", completeKinds)
	CompleteFlag(cmd, "from", p.completeNames)
}

func keepFlag(cmd *cobra.Command, keep *time.Duration) {
	cmd.Flags().Var(durationFlag(keep), "keep", "if the target cannot be reached, have your daemon keep trying this long")
}

// ErrKind is the error for an invalid value of --kind.
var ErrKind = errors.New(`--kind must be "task" or "notification"`)

// Send sends the message that the operands TARGET FILE SUMMARY… in args describe, and prints the outcome. With
// --wait-reply it also waits for the reply and prints it. TARGET is a name on route, and is not parsed as an address,
// so an @ in it has no special meaning. remote may be nil unless route is the Mesh.
func (f *SendFlags) Send(cmd *cobra.Command, p *Place, route handoff.Route, remote mailbox.MeshRouter, args []string) (err error) {
	d := mailbox.Draft{To: handoff.Address{Name: args[0], Route: route}, Keep: f.keep}
	o := mailbox.SendOptions{Kind: handoff.Kind(f.kind), ReplyTo: f.replyTo, AnySender: f.anySender}
	if !o.Kind.Valid() {
		return ErrKind
	}
	if d.Summary, d.Document, err = readMessage(cmd, args[1:]); err != nil {
		return err
	}
	dir, err := p.Dir()
	if err != nil {
		return err
	}
	caller := identity.NewCaller(dir, cmp.Or(f.from, p.NameFlag))
	m := mailbox.OpenAs(caller, caller.Claim())
	m.Mesh = remote
	if f.waitReply == 0 {
		return printSent(m.Send(cmd.Context(), d, o))
	}
	sent, sendErr, err := m.SendAndWait(cmd.Context(), d, o, f.waitReply, func(sent mailbox.Sent) error { return printSent(sent, nil) }, mailbox.Wait{
		Deliver: func(t task.Task, reply *store.Entry) error {
			if reply == nil {
				return fmt.Errorf("the reply to %s is no longer in the Inbox", t.ID)
			}
			return printHandoff(reply)
		},
		Note: func(text string) { Warn("%s", text) },
	})
	if sendErr != nil {
		return printSent(sent, sendErr)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return &Exit{Status: exitTimeout, Err: fmt.Errorf("no reply from %q within %v; one that comes later, or unverified, waits for inbox take", d.To.Name, f.waitReply)}
	}
	return err
}

// readMessage reads the operands FILE SUMMARY….
func readMessage(cmd *cobra.Command, args []string) (summary, document string, err error) {
	if summary = strings.TrimSpace(strings.Join(args[1:], " ")); summary == "" {
		return "", "", Usage(cmd)
	}
	document, err = mailbox.ReadDocument(args[0], os.Stdin)
	if errors.Is(err, os.ErrNotExist) { // pi-xfer's scripts look for this exact text.
		err = fmt.Errorf("handoff file not found: %s", args[0])
	}
	return summary, document, err
}

// printSent prints the outcome of a send, or returns its error, in the same wording as pi-xfer. The outcome must be
// the last word of the error, because pi-xfer's gateway looks for it there.
func printSent(sent mailbox.Sent, err error) error {
	if err != nil && sent.To.Name == "" { // The send failed before it had a target.
		return err
	}
	if err != nil {
		verb := strings.TrimSpace(string(sent.To.Route) + " send")
		outcome := transport.OutcomeOf(err)
		return &Exit{Status: 1, Err: fmt.Errorf("%s to %q failed: %s %s", verb, sent.To.Name, inert.Line(err.Error()), outcome), outcome: outcome}
	}
	warnAbout(sent)
	return Report(receipt{ID: sent.ID, To: sent.To.String(), Outcome: sent.Outcome, Sender: sent.Label}, "%s %s", sent.ID, cmp.Or(sent.Word, sent.Outcome))
}

// warnAbout prints to stderr the commits and changed files that were sent, any warnings from the send, and a warning
// if the message arrived unverified.
func warnAbout(sent mailbox.Sent) {
	for _, commit := range sent.Commits {
		Hint("sent: %v", commit)
	}
	for _, change := range sent.Changes {
		Hint("sent: %v", change)
	}
	warnEach(sent.Notes)
	if label := sent.Label; label != nil && label.Verification != handoff.Verified {
		Warn("it arrived %s: %s; see xfer whoami", label.Verdict(), cmp.Or(label.Explain(), "the receiver gave no known reason"))
	}
}
