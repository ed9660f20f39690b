package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func handlersTestCommand(p *cli.Place) *cobra.Command {
	var log logFlags
	var sample sample
	cmd := &cobra.Command{
		Use:   "test HANDLER",
		Short: "run one configured handler on a sample Handoff or a real one, with no daemon",
		Long: `run one configured handler on a sample Handoff or a real one, with no daemon

The plugin really runs, whatever the handler's rules say. Its reply, and whatever it
would send, are printed and not sent. Nothing in the Inbox is marked.`,
		Example: `  xfer-adapterd handlers test review --file plan.md
  xfer-adapterd handlers test review --id mjuohs00-k3x9q1`,
		Args: cli.Operands(1, 1),
	}
	configFile := configFlag(cmd)
	id := cmd.Flags().String("id", "", "use the Handoff with this `ID` from the Inbox, and by default its daemon's config")
	cli.CompleteFlag(cmd, "id", func(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return p.CompleteID(cmd, nil, prefix)
	})
	sample.register(cmd)
	log.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, dir, err := hostOptions(p, *configFile)
		if err != nil {
			return err
		}
		if options.Logger, err = log.logger(os.Stderr); err != nil {
			return err
		}
		var record []byte
		if cmd.Flags().Changed("id") {
			record, err = storedRecord(p, &options, *id)
		} else {
			record, err = sample.record(dir, options)
		}
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		return printResult(host.TryHandler(pluginproc.WithActions(ctx, printedActions{}), options, args[0], record))
	}
	return cmd
}

// storedRecord returns a Handoff's line, and makes options those of its daemon.
func storedRecord(p *cli.Place, options *host.Options, id string) ([]byte, error) {
	c, err := config.Load(options.ConfigFile)
	if err != nil {
		return nil, err
	}
	if options.ConfigFile != "" {
		p.NameFlag = cmp.Or(options.Name, c.Name)
	}
	m, err := p.Mailbox()
	if err != nil {
		return nil, err
	}
	found, err := m.Find(id)
	if err != nil {
		return nil, err
	}
	status, _ := control.Status(m.Dir(), m.Name()) // If it is down, the default file will do.
	options.Name, options.ConfigFile = m.Name(), cmp.Or(options.ConfigFile, status.Config)
	return found[0].Line, nil
}

// printedActions show what a plugin would have done.
type printedActions struct{}

func (printedActions) Send(_ context.Context, m sdk.Message, attach []string) (string, error) {
	what := string(m.Kind)
	if len(attach) > 0 {
		what += " with " + inert.Count(len(attach), "attachment")
	}
	return handoff.NewID(), cli.Say("would send %s a %s: %s", inert.Line(m.To), what, inert.Short(m.Summary, 200))
}

func (printedActions) Forward(_ context.Context, to string) (string, error) {
	return handoff.NewID(), cli.Say("would forward it to %s", inert.Line(to))
}

func (printedActions) Progress(note string) error {
	cli.Hint("progress: %s", note)
	return nil
}

func (printedActions) Transcribe(sdk.RemarkKind, string) error { return nil }

func (printedActions) ReportUsage(u sdk.Usage) error {
	cli.Hint("usage: %v", handoff.Usage(u))
	return nil
}

func (printedActions) Approve(_ context.Context, text string) (bool, error) {
	return false, cli.Say("would wait for approval, which a test refuses: %s", text)
}

func printResult(result sdk.Result, err error) error {
	switch {
	case sdk.IsPermanent(err):
		return fmt.Errorf("%w (permanent: the Handoff would be dead)", err)
	case sdk.IsNotReady(err):
		return fmt.Errorf("%w (not ready: the Handoff would wait)", err)
	case err != nil:
		return err
	case result.Reply == nil && result.Disposition == sdk.Leave:
		return cli.Say("done, with no reply, and left pending for inbox take")
	case result.Reply == nil:
		return cli.Say("done")
	}
	reply := result.Reply
	_, err = fmt.Printf("%s, with this reply: %s\n%s\n", cmp.Or(reply.Status, sdk.Done), inert.Line(reply.Summary), inert.Text(reply.Document))
	return err
}

// A sample is the made-up Handoff of handlers test.
type sample struct {
	handoff.Handoff
	file       string
	unverified bool
}

func (s *sample) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.file, "file", "", "the sample's document, from `FILE` or - for stdin")
	cmd.Flags().StringVar(&s.From, "from", "tester", "the sample's sender `NAME`")
	cmd.Flags().StringVar((*string)(&s.Kind), "kind", "task", "the sample's `KIND`: task or notification")
	cmd.Flags().StringVar(&s.Summary, "summary", "A sample Handoff", "the sample's summary `TEXT`")
	cmd.Flags().BoolVar(&s.unverified, "unverified", false, "label the sender unverified")
	for _, flag := range []string{"file", "from", "kind", "summary", "unverified"} {
		cmd.MarkFlagsMutuallyExclusive("id", flag)
	}
}

// record returns s as the daemon would have stored it.
func (s *sample) record(dir registry.Dir, options host.Options) (_ []byte, err error) {
	if !s.Kind.Valid() {
		return nil, cli.ErrKind
	}
	if s.Document = "This is a sample, from xfer-adapterd handlers test.\n"; s.file != "" {
		if s.Document, err = mailbox.ReadDocument(s.file, os.Stdin); err != nil {
			return nil, err
		}
	}
	if s.To, err = host.ResolveName(options); err != nil {
		return nil, err
	}
	h, err := mailbox.Open(dir, s.From).Compose(mailbox.Draft{To: handoff.Address{Name: s.To}, Summary: s.Summary, Document: s.Document}, s.Kind)
	if err != nil {
		return nil, err
	}
	evidence := identity.Evidence{Claim: s.From, Process: &handoff.Process{}, Relation: identity.Self, HolderKind: registry.KindAdapterd}
	if s.unverified {
		evidence.Relation = identity.Unrelated
	}
	label := identity.Decide(evidence)
	label.Process = nil
	line, err := wire.Encode(store.Record{
		ID: h.ID, From: h.From, To: h.To, Summary: h.Summary, Document: &h.Document,
		Transport: store.Local, ReceivedAt: store.Now(), V: 1, Seq: 1, Kind: h.Kind, Sender: label,
	})
	return bytes.TrimSpace(line), err
}
