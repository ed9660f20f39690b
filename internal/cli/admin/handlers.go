package admin

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

func handlersCommand(p *cli.Place) *cobra.Command {
	return cli.Group("handlers", "see, retry, drop and test handlers", "  xfer handlers list",
		handlersListCommand(p), handlersRetryCommand(p), handlersDropCommand(p), handlersTestCommand(p))
}

func handlersListCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "show each handler's state, backlog, dead count and last error",
		Example: "  xfer handlers list --dead",
		Args:    cli.Operands(0, 0),
	}
	showDead := cmd.Flags().Bool("dead", false, "list the dead messages, which are those that a handler gave up on")
	cmd.RunE = func(*cobra.Command, []string) error {
		dir, name, err := p.Daemon()
		if err != nil {
			return err
		}
		if *showDead {
			dead, err := store.Open(dir.Inbox(name)).DeadJobs()
			return errors.Join(err, cli.PrintTable(cli.JSON, dead, "HANDLER,ID,ATTEMPTS,SUMMARY", func(d store.DeadJob) []string {
				return []string{d.Handler, d.ID, strconv.Itoa(d.Attempts), inert.Short(d.Summary, 80)}
			}))
		}
		handlers, err := view.Handlers(dir, name)
		if err == nil && len(handlers) == 0 {
			cli.Hint("%q has not run with any handler.", name)
		}
		return errors.Join(err, printHandlers(cli.JSON, handlers))
	}
	return cmd
}

func printHandlers(asJSON bool, handlers []view.Handler) error {
	return cli.PrintTable(asJSON, handlers, "HANDLER,STATE,BACKLOG,DEAD,LAST ERROR", func(h view.Handler) []string {
		return []string{h.Name, h.State, strconv.Itoa(h.Backlog), strconv.Itoa(h.Dead), h.LastError}
	})
}

func handlersRetryCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry ID… | --all",
		Short: "run a handler again on messages that it gave up on",
		Example: `  xfer handlers retry mjuohs00-k3x9q1
  xfer handlers retry --all --handler review`,
	}
	return onDead(p, cmd, (*store.Inbox).Revive, func(m *mailbox.Mailbox, jobs []store.DeadJob) error {
		running, err := control.Refresh(m.Dir(), m.Name())
		if err == nil && !running {
			cli.Warn("the daemon %q is down; it retries them when it starts", m.Name())
		}
		for _, job := range jobs {
			if t, closed := view.ClosedTask(m, job); closed {
				cli.Warn("the task %s stays %s however this ends, and wait still gives that; to ask it again: %s", t.ID, t.State, m.Dir().Command("retry", t.ID))
			}
		}
		return errors.Join(cli.Report(cli.Effect{Outcome: "revived", Count: new(len(jobs))}, "%d revived", len(jobs)), err)
	})
}

func handlersDropCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drop ID… | --all",
		Short: "stop listing messages as dead; they stay in the Inbox",
		Example: `  xfer handlers drop mjuohs00-k3x9q1
  xfer handlers drop --all --handler review`,
	}
	return onDead(p, cmd, (*store.Inbox).Drop, func(_ *mailbox.Mailbox, jobs []store.DeadJob) error {
		return cli.Report(cli.Effect{Outcome: "dropped", Count: new(len(jobs))}, "%d dropped", len(jobs))
	})
}

// onDead adds the flags and the RunE that "handlers retry" and "handlers drop" share, and returns cmd. The command
// applies verb to the dead Handoffs that the user selects, and then passes them to the function then.
func onDead(p *cli.Place, cmd *cobra.Command, verb func(*store.Inbox, []store.DeadJob) error, then func(*mailbox.Mailbox, []store.DeadJob) error) *cobra.Command {
	all := cmd.Flags().Bool("all", false, cmd.Name()+" every dead message")
	only := cmd.Flags().String("handler", "", cmd.Name()+" only for the handler with this `NAME`")
	cmd.ValidArgsFunction = p.CompleteID
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		if *all == (len(ids) > 0) {
			return cli.Usage(cmd)
		}
		m, err := p.Mailbox()
		if err != nil {
			return err
		}
		jobs, err := chooseDead(m, *only, ids)
		if err == nil {
			err = verb(m.Inbox(), jobs)
		}
		if err != nil {
			return err
		}
		if *only != "" && len(jobs) == 0 {
			cli.Hint("No handler called %q has a dead message; handlers list shows their names.", *only)
		}
		return then(m, jobs)
	}
	return cmd
}

// chooseDead returns the dead Handoffs that belong to handler and have one of ids. An empty handler matches every
// handler, and empty ids match every id. It returns an error if an id matches no dead Handoff.
func chooseDead(m *mailbox.Mailbox, handler string, ids []string) ([]store.DeadJob, error) {
	dead, err := m.Inbox().DeadJobs()
	if err != nil {
		return nil, err
	}
	dead = slices.DeleteFunc(dead, func(d store.DeadJob) bool { return handler != "" && d.Handler != handler })
	for i, id := range ids {
		if found, _ := m.Find(id); len(found) > 0 { // The id may be shortened.
			ids[i] = found[0].ID
		}
		if !slices.ContainsFunc(dead, func(d store.DeadJob) bool { return d.ID == ids[i] }) {
			return nil, fmt.Errorf("no dead message has the id %q; handlers list --dead shows them", id)
		}
	}
	return slices.DeleteFunc(dead, func(d store.DeadJob) bool { return len(ids) > 0 && !slices.Contains(ids, d.ID) }), nil
}
