package admin

import (
	"bytes"
	"cmp"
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
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func handlersTestCommand(p *cli.Place) *cobra.Command {
	var log logFlags
	var sample sample
	cmd := &cobra.Command{
		Use:   "test HANDLER",
		Short: "run one configured handler on a sample message or a real one, with no daemon",
		Long: `run one configured handler on a sample message or a real one, with no daemon

The plugin really runs, whatever the handler's rules say. Its reply, and whatever it
would send, are printed and not sent. Nothing in the Inbox is marked.`,
		Example: `  xfer handlers test review --file plan.md
  xfer handlers test review --id mjuohs00-k3x9q1`,
		Args: cli.Operands(1, 1),
	}
	configFile := configFlag(cmd)
	id := cmd.Flags().String("id", "", "use the message with this `ID` from the Inbox, and by default its daemon's config")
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
		log.asJSON = log.asJSON || cli.JSON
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

// storedRecord returns the Inbox line of the Handoff with the given id. It also sets options.Name to the name that
// owns the Inbox and, unless a config file was given, options.ConfigFile to the file that its daemon uses.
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
	status, _ := control.Status(m.Dir(), m.Name()) // If the daemon is down, the default config file is used.
	options.Name, options.ConfigFile = m.Name(), cmp.Or(options.ConfigFile, status.Config)
	return found[0].Line, nil
}

// A sample is the made-up Handoff that "handlers test" gives to the handler.
type sample struct {
	handoff.Handoff
	file       string
	unverified bool
}

func (s *sample) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.file, "file", "", "the sample's document, from `FILE` or - for stdin")
	cmd.Flags().StringVar(&s.From, "from", "tester", "the sample's sender `NAME`")
	cmd.Flags().StringVar((*string)(&s.Kind), "kind", "task", "the sample's `KIND`: task or notification")
	cmd.Flags().StringVar(&s.Summary, "summary", "A sample message", "the sample's summary `TEXT`")
	cmd.Flags().BoolVar(&s.unverified, "unverified", false, "label the sender unverified")
	for _, flag := range []string{"file", "from", "kind", "summary", "unverified"} {
		cmd.MarkFlagsMutuallyExclusive("id", flag)
	}
}

// record returns the Inbox line that the daemon would have stored for s.
func (s *sample) record(dir registry.Dir, options host.Options) (_ []byte, err error) {
	if !s.Kind.Valid() {
		return nil, cli.ErrKind
	}
	if s.Document = "This is a sample, from xfer handlers test.\n"; s.file != "" {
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
