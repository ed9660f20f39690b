package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

type inboxFlags struct {
	place *Place
	path  string
	raw   bool
	query store.Query
	wait  time.Duration
	saver
}

func inboxCommand(p *Place) *cobra.Command {
	f := &inboxFlags{place: p}
	cmd := Group("inbox", "read the tasks and other messages in your Inbox", "  xfer inbox take",
		f.withFilters(&cobra.Command{
			Use: "list", Short: "print the pending messages, and leave them pending",
			Example: "  xfer inbox list --verified", Args: Operands(0, 0), RunE: opening(f.open, f.list),
		}),
		f.withFilters(&cobra.Command{
			Use: "take", Short: "print the pending messages, and mark each one taken once it is printed",
			Example: "  xfer inbox take --max 1 --from lead --wait 10m", Args: Operands(0, 0), RunE: opening(f.open, f.take),
		}),
		f.withFilters(&cobra.Command{
			Use: "watch", Short: "print a line for each message as it arrives, and leave it pending",
			Example: "  xfer inbox watch --kind task", Args: Operands(0, 0), RunE: opening(f.open, f.watch),
		}),
		&cobra.Command{
			Use: "show ID", Short: "print one message, pending or taken",
			Example: "  xfer inbox show mjuohs00-k3x9q1", Args: Operands(1, 1), ValidArgsFunction: p.CompleteID, RunE: opening(f.open, f.show),
		},
		&cobra.Command{
			Use: "restore ID", Short: "make a taken message pending again",
			Example: "  xfer inbox restore mjuohs00-k3x9q1", Args: Operands(1, 1), ValidArgsFunction: p.CompleteID, RunE: opening(f.open, f.restore),
		},
	)
	cmd.PersistentFlags().StringVar(&f.path, "inbox", "", "read the Inbox at `PATH`, and ask no daemon")
	for _, sub := range cmd.Commands() {
		if sub.Name() == "take" || sub.Name() == "show" {
			rawFlag(sub, &f.raw)
			f.registerSave(sub)
		}
	}
	return cmd
}

func (f *inboxFlags) withFilters(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&f.query.From, "from", "", "only from this `NAME`, verified")
	cmd.Flags().BoolVar(&f.query.Verified, "verified", false, "only from verified senders")
	cmd.Flags().StringVar((*string)(&f.query.Kind), "kind", "", "only of this `KIND`: task or notification")
	if cmd.Name() != "watch" {
		cmd.Flags().IntVar(&f.query.Max, "max", 0, "at most `N` messages")
		cmd.Flags().Var(durationFlag(&f.wait), "wait", "if there is none, wait this long for one; exit 3 if none comes")
	}
	CompleteFlag(cmd, "kind", completeKinds)
	CompleteFlag(cmd, "from", f.place.completeNames)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case cmd.Flags().Changed("kind") && !f.query.Kind.Valid():
			return ErrKind
		case cmd.Flags().Changed("max") && f.query.Max < 1:
			return errors.New("--max must be 1 or more")
		}
		if err := registry.CheckPattern(f.query.From); err != nil {
			return fmt.Errorf("--from: %w", err)
		}
		return nil
	}
	return cmd
}

// A source is the Mailbox that an inbox command reads. If the name should have a running daemon and that daemon
// cannot be reached, down says why.
type source struct {
	*mailbox.Mailbox
	down error
}

func (f *inboxFlags) open() (source, error) {
	if f.path != "" {
		path, err := filepath.Abs(f.path)
		if _, err := os.Stat(filepath.Dir(path)); errors.Is(err, os.ErrNotExist) {
			Warn("the directory %s does not exist; check --inbox", filepath.Dir(path))
		}
		return source{Mailbox: mailbox.OpenFile(path)}, err
	}
	m, err := f.place.Mailbox()
	if err != nil {
		return source{}, err
	}
	s, dir, name := source{Mailbox: m}, m.Dir(), m.Name()
	switch err := dir.Probe(name); {
	case err == nil || dir.Settings(name).Borrowed: // A borrowed name never has a daemon.
	case !registry.IsDead(err):
		s.down = control.Blocked(name, err)
	default:
		s.down = errDown(dir, name, m.Inbox().Exists())
	}
	return s, nil
}

func errDown(dir registry.Dir, name string, hasMail bool) error {
	start := dir.StartCommand(name)
	if dir.Known(name) {
		return fmt.Errorf("no daemon %q: it is down, so only ask, tell and reply reach it; start it with: %s", name, start)
	}
	if near, ok := dir.Nearest(name); ok && !hasMail {
		return fmt.Errorf("no daemon %q: did you mean %q?", name, near)
	}
	return fmt.Errorf("no daemon %q: it is down, so nothing new can arrive; start it with: %s", name, start)
}

// print saves e's attachments if --save was given, and then prints e.
func (f *inboxFlags) print(e *store.Entry) error {
	if err := f.save(e); err != nil {
		return err
	}
	if f.raw {
		return printRaw(e)
	}
	return printHandoff(e)
}

// read calls the function once, which returns how many Handoffs it found. With --wait, read calls it again whenever
// the Inbox changes, until it finds a Handoff or the time runs out.
func (f *inboxFlags) read(ctx context.Context, m source, once func() (int, error)) (count int, err error) {
	if f.wait == 0 {
		return once()
	}
	if m.down != nil && !m.Inbox().Exists() && !m.Dir().Known(m.Name()) {
		return 0, m.down
	}
	ctx, cancel := context.WithTimeout(ctx, f.wait)
	defer cancel()
	err = m.Inbox().Wait(ctx, func() (bool, error) {
		if err := m.Dir().AwaitResume(ctx, m.Name()); err != nil {
			return false, err
		}
		count, err = once()
		return count > 0, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = &Exit{Status: exitTimeout, Err: errors.Join(fmt.Errorf("nothing arrived within %v", f.wait), m.down)}
	}
	return count, err
}

func (f *inboxFlags) list(cmd *cobra.Command, m source, _ []string) error {
	width := terminalWidth()
	var rows [][]string
	var reported store.Pos
	f.query.Damaged = func(d *store.Damage) {
		if d.Pos.Compare(reported) > 0 { // --wait reads the Inbox repeatedly, so report each damaged line only once.
			Warn("passed over %v; inbox take sets it aside", d)
			reported = d.Pos
		}
	}
	count, err := f.read(cmd.Context(), m, func() (count int, err error) {
		_, err = m.List(f.query, func(e *store.Entry) error {
			count++
			if JSON || width == 0 {
				return printRecord(e)
			}
			rows = append(rows, glance(e))
			return nil
		})
		return count, err
	})
	if err != nil {
		return err
	}
	if count == 0 && width > 0 {
		Hint("Nothing is pending.")
	}
	return errors.Join(printGlances(rows, width), m.down)
}

func (f *inboxFlags) take(cmd *cobra.Command, m source, _ []string) error {
	f.query.Damaged = func(d *store.Damage) { Warn("set aside %v; it is in %s", d, m.Inbox().DamagedPath()) }
	deliver := untilRead(f.print)
	count, err := f.read(cmd.Context(), m, func() (int, error) { return m.Take(f.query, deliver) })
	switch {
	case errors.Is(err, errUnread) && count > 0: // The reader stopped early, as "head" does. That is not a failure.
	case err != nil:
		return err
	case count == 0 && m.down != nil:
		return m.down
	case m.down != nil:
		Warn("%v", m.down)
	case count == 0 && terminalWidth() > 0:
		Hint("Nothing is pending.")
	}
	return f.finish(nil)
}

func (f *inboxFlags) watch(cmd *cobra.Command, m source, _ []string) (err error) {
	if f.query.After, err = m.Inbox().End(); err != nil {
		return err
	}
	if m.down != nil {
		Warn("%v", m.down)
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // Stop catching signals, so that a second one can end a blocked write.
	Hint("Watching %s", m.Inbox().Path())
	err = m.Inbox().Watch(ctx, f.query, func(e *store.Entry) error {
		if JSON {
			return printRecord(e)
		}
		const ageColumn = 3
		return Say("%s", strings.Join(slices.Delete(glance(e), ageColumn, ageColumn+1), "  "))
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (f *inboxFlags) show(_ *cobra.Command, m source, args []string) error {
	found, err := m.Find(args[0])
	for _, e := range found {
		err = errors.Join(err, f.print(e))
	}
	return f.finish(err)
}

func (f *inboxFlags) restore(_ *cobra.Command, m source, args []string) error {
	switch restored, err := m.Restore(args[0]); {
	case err != nil:
		return err
	case restored:
		return Report(Effect{Outcome: "restored", ID: args[0]}, "%s restored", args[0])
	}
	return Report(Effect{Outcome: "unchanged", ID: args[0]}, "%s is already pending", args[0])
}

var completeKinds = cobra.FixedCompletions([]string{string(handoff.Task), string(handoff.Notification)}, cobra.ShellCompDirectiveNoFileComp)
