package admin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func logCommand(p *cli.Place) *cobra.Command {
	var q view.Query
	cmd := &cobra.Command{
		Use:   "log [NAME…]",
		Short: "print the history of messages, tasks, starts and stops",
		Example: `  xfer log -f
  xfer log worker --since 2h --json`,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			complete, _ := cmd.GetFlagCompletionFunc("name")
			return complete(cmd, args, prefix)
		},
	}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on printing events as they happen")
	cmd.Flags().IntVarP(&q.Last, "lines", "n", 50, "begin with the last `N` events; with --since, all of them unless this is given")
	cmd.Flags().Var((*pastFlag)(&q.Since), "since", "only events from then on: a time, or a duration ago such as 2h")
	cmd.Flags().Var((*pastFlag)(&q.Until), "until", "only events up to then")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		dir, err := p.Dir()
		switch {
		case err != nil:
			return err
		case q.Last < 0:
			return errors.New("-n must be 0 or more")
		case !q.Until.IsZero() && q.Until.Before(q.Since):
			return errors.New("--until is before --since; swap them")
		case !q.Since.IsZero() && !cmd.Flags().Changed("lines"):
			q.Last = math.MaxInt
		}
		if q.Names = names; p.NameFlag != "" {
			q.Names = append(names, p.NameFlag)
		}
		printer := &logPrinter{dir: dir, width: 16, unseen: slices.Clone(q.Names)}
		if *follow {
			return view.Follow(cmd.Context(), dir, q, printer.print)
		}
		past := view.Past(dir, q)
		unread := past.Err
		past.Err = nil
		return cmp.Or(printer.print(past), unread)
	}
	return cmd
}

type logPrinter struct {
	dir registry.Dir
	// unseen holds the names that the user asked for. It is cleared once they have been checked against the first
	// batch of events.
	unseen []string
	// warned is the most recent warning. It is kept so that the same warning is not printed twice in a row.
	warned string
	// width is the width of the column of names. It grows to fit the widest "from → to" pair so far, up to a limit.
	width int
}

func (l *logPrinter) print(u view.Update) error {
	if u.Err != nil && u.Err.Error() != l.warned {
		l.warned = u.Err.Error()
		cli.Warn("%s", l.warned)
	}
	l.warnOfUnknownNames(u.Events)
	if cli.JSON {
		return cli.PrintJSON(u.Events...)
	}
	for _, e := range u.Events {
		l.width = max(l.width, min(ansi.StringWidthWc(parties(e)), 40))
	}
	var b strings.Builder
	for _, e := range u.Events {
		who := parties(e) + strings.Repeat(" ", max(0, l.width-ansi.StringWidthWc(parties(e))))
		what := strings.TrimLeft(inert.Short(e.About(), 40)+"  "+inert.Short(e.Text(), 200), " ")
		line := fmt.Sprintf("%s  %s  %-11s  %s", e.At.Local().Format(time.DateTime), who, e.Word(), what)
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	_, err := os.Stdout.WriteString(b.String())
	return err
}

// warnOfUnknownNames warns about each requested name that is not known and does not appear in past. This is not an
// error, because the name may be about to start, or may exist only as a name that senders have claimed.
func (l *logPrinter) warnOfUnknownNames(past []view.Event) {
	for _, name := range l.unseen {
		if l.dir.Known(name) || strings.Contains(name, "@") || slices.ContainsFunc(past, func(e view.Event) bool { return e.Concerns(name) }) {
			continue
		}
		if _, err := mailbox.Open(l.dir, registry.Shell).Task(name); err == nil {
			cli.Warn("%q is a task's id, and log takes names; see: %s", name, l.dir.Command("thread", name))
		} else if near, ok := l.dir.Nearest(name); ok && near != name {
			cli.Warn("the name %q is not known; did you mean %q?", name, near)
		} else {
			cli.Warn("the name %q is not known; see: %s", name, l.dir.Command("list", "--down"))
		}
	}
	l.unseen = nil
}

func parties(e view.Event) string {
	from, to := e.Parties()
	if to == "" {
		return inert.Short(from, 64)
	}
	return inert.Short(from, 64) + " → " + inert.Short(to, 64)
}

// A pastFlag is a flag value that holds a point in time. The user writes a time, a date, or a duration before now.
type pastFlag time.Time

func (f *pastFlag) Type() string   { return "WHEN" }
func (f *pastFlag) String() string { return "" }

func (f *pastFlag) Set(text string) error {
	t, ok := config.ParseTime(text)
	if ago, err := config.ParseDuration(text); err == nil {
		t = time.Now().Add(-ago)
	} else if !ok {
		return errors.New(`write a duration such as "2h", or a time such as "2027-01-31 18:00"`)
	}
	*f = pastFlag(t)
	return nil
}
