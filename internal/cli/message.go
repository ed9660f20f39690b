package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/attach"
	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/workspace"
)

// messageFlags are shared by ask, tell and reply.
type messageFlags struct {
	file, re       string
	attach         []string
	keep           time.Duration
	ifRunning, git bool
	quiet          bool
	engine         MeshFlags
}

func (f *messageFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.file, "file", "", "the document, from `FILE` or - for stdin")
	cmd.Flags().StringArrayVar(&f.attach, "attach", nil, "send `FILE` too, byte for byte; may be repeated")
	cmd.Flags().BoolVar(&f.git, "git", false, "attach this checkout's changes as a patch")
	cmd.Flags().BoolVar(&f.ifRunning, "if-running", false, "fail if the receiver is not running")
	cmd.Flags().BoolVarP(&f.quiet, "quiet", "q", false, "print only the id")
	keepFlag(cmd, &f.keep)
}

// registerRe adds --re, which ask and tell have but reply does not.
func (f *messageFlags) registerRe(cmd *cobra.Command, p *Place) {
	cmd.Flags().StringVar(&f.re, "re", "", "the `ID` of the task or message that this follows up")
	CompleteFlag(cmd, "re", p.completeTask)
}

// draft builds a Draft from the flags and from words, which are the words of the summary. It reads the attachments,
// and the document that --file names.
func (f *messageFlags) draft(cmd *cobra.Command, words []string) (d mailbox.Draft, err error) {
	if d, err = f.draftOfFlags(); err != nil {
		return d, err
	}
	d.Summary = strings.TrimSpace(strings.Join(words, " "))
	if len(beforeDashes(cmd, words)) > 0 && (words[0] == "-" || isFile(words[0])) {
		return d, fmt.Errorf("%q is a file, where the summary belongs; say in words what it is, and add: %s", words[0], argv.Join("--file", words[0]))
	}
	if d.Summary == "" {
		return d, Usage(cmd)
	}
	if err := checkDashes(cmd, words); err != nil {
		return d, err
	}
	if last := words[len(words)-1]; len(words) > 1 && len(beforeDashes(cmd, words)) == len(words) && f.file == "" && isFile(last) {
		Warn("only the name of %q is sent; to send it as the document, write: %s", last, argv.Join("--file", last))
	}
	if cwd, err := os.Getwd(); err == nil {
		d.Cwd = workspace.ProjectOf(cwd)
	}
	if err := checkStdin(f.file); err != nil {
		return d, err
	}
	if cmd.Flags().Changed("file") {
		d.Document, err = mailbox.ReadDocument(f.file, os.Stdin)
	}
	return d, err
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

// draftOfFlags returns a Draft with the options and attachments from the flags, but no summary or document.
func (f *messageFlags) draftOfFlags() (d mailbox.Draft, err error) {
	d = mailbox.Draft{Re: f.re, Keep: f.keep, IfRunning: f.ifRunning}
	if f.git {
		d.Git = "."
	}
	d.Attachments, err = attach.Read(f.attach...)
	return d, err
}

// A receipt is the JSON that ask, tell and reply print.
type receipt struct {
	ID      string          `json:"id"`
	To      string          `json:"to"`
	Outcome handoff.Outcome `json:"outcome"`
	Sender  *handoff.Label  `json:"sender,omitempty"`
	// Error says why a member of a group was not reached.
	Error string `json:"error,omitempty"`
}

// report prints the receipt of a send to out, and returns the error that the command should end with. sent and err
// are the results of the send. For a send to every member of a group, it prints one line for each member.
func (f *messageFlags) report(out io.Writer, sent mailbox.Sent, err error) error {
	if sent.Each != nil {
		for _, share := range sent.Each {
			if writeErr := f.printReceipt(out, share.Sent, share.Err, true); writeErr != nil {
				return errors.Join(writeErr, err)
			}
		}
		return err
	}
	if failed, ok := errors.AsType[*transport.Error](err); ok {
		if failed.Sent {
			err = fmt.Errorf("%s may or may not have reached %q: %w", sent.ID, sent.To, err)
		}
		return &Exit{Status: 1, Err: fmt.Errorf("%s: %s", inert.Line(err.Error()), transport.OutcomeOf(failed)), outcome: transport.OutcomeOf(failed)}
	}
	if err != nil {
		return err
	}
	return f.printReceipt(out, sent, nil, false)
}

// printReceipt prints the line for one receiver. If member is true, the receiver is a member of a group, and the line
// includes its name. unreached is the error if that member was not reached.
func (f *messageFlags) printReceipt(out io.Writer, s mailbox.Sent, unreached error, member bool) (err error) {
	warnAbout(s)
	switch {
	case JSON && unreached != nil:
		err = writeJSON(out, receipt{ID: s.ID, To: s.To.String(), Outcome: s.Outcome, Error: unreached.Error()})
	case JSON:
		err = writeJSON(out, receipt{ID: s.ID, To: s.To.String(), Outcome: s.Outcome, Sender: s.Label})
	case !f.quiet && member:
		_, err = fmt.Fprintln(out, inert.Line(cmp.Or(s.ID, "-")), s.Outcome, inert.Line(s.To.String()))
	case !f.quiet:
		_, err = fmt.Fprintln(out, inert.Line(s.ID), s.Outcome)
	case unreached == nil:
		_, err = fmt.Fprintln(out, inert.Line(s.ID))
	}
	return err
}

// prepare parses the operands NAME SUMMARY…. It returns the sender's Mailbox and the Draft to send.
func (f *messageFlags) prepare(cmd *cobra.Command, p *Place, args []string) (*mailbox.Mailbox, mailbox.Draft, error) {
	if err := p.checkMesh(handoff.ParseAddress(args[0], nil)); err != nil {
		return nil, mailbox.Draft{}, err
	}
	d, err := f.draft(cmd, args[1:])
	if err != nil {
		return nil, d, err
	}
	m, err := p.speaker()
	if err == nil {
		d.To = m.Address(args[0])
	}
	return m, d, err
}
