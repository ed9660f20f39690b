package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/pool"
)

func pauseCommand(p *Place) *cobra.Command {
	return &cobra.Command{
		Use:   "pause NAME…",
		Short: "keep storing a name's messages, but start no work on them",
		Long: `keep storing a name's messages, but start no work on them

Work that has begun goes on, unless you cancel it. A pause lasts until resume, even
across restarts. NAME may be @GROUP, for all its members.`,
		Example: "  xfer pause reviewer",
		Args:    Operands(1, -1), ValidArgsFunction: p.completeKnown,
		RunE: func(_ *cobra.Command, names []string) error {
			return p.forEach(names, "paused", func(m *mailbox.Mailbox) error { return m.Dir().SetPaused(m.Name(), true) })
		},
	}
}

func resumeCommand(p *Place) *cobra.Command {
	return &cobra.Command{
		Use:     "resume NAME…",
		Short:   "end a pause, and start on the messages that were stored",
		Example: "  xfer resume reviewer",
		Args:    Operands(1, -1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			dir, _ := p.Dir()
			names, directive := p.completeKnown(cmd, args, prefix)
			return slices.DeleteFunc(names, func(name string) bool { return !dir.Paused(name) }), directive
		},
		RunE: func(_ *cobra.Command, names []string) error {
			return p.forEach(names, "resumed", func(m *mailbox.Mailbox) error { return m.Dir().SetPaused(m.Name(), false) })
		},
	}
}

// forEach calls act once for each name in operands, where a group means all of its members. After each success it
// prints the name, followed by the word in done. If act fails for a name, forEach continues with the others, and
// returns all the errors joined.
func (p *Place) forEach(operands []string, done string, act func(*mailbox.Mailbox) error) error {
	m, err := p.Reader()
	if err != nil {
		return err
	}
	var names []string
	for _, operand := range operands {
		switch a := m.Address(operand); {
		case a == handoff.Address{Name: operand} || m.Dir().Known(operand):
			names = append(names, operand)
		case a.Group:
			g, err := pool.Group(m.Dir(), a.Name)
			if err != nil {
				return err
			}
			names = append(names, g.Members...)
		default:
			return fmt.Errorf("%q is on another machine; run this there", operand)
		}
	}
	var failures []error
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		if err := act(m.As(name)); err != nil {
			failures = append(failures, err)
		} else if err := Report(Effect{Outcome: done, Name: name}, "%s %s", name, done); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}
