package admin

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

func linkCommand(p *cli.Place) *cobra.Command {
	return cli.Group("link", "reach the names of another machine or container, as NAME@LINK",
		`  xfer link add box --ssh me@box
  xfer ask worker@box "Fix the failing test" --wait 1h`,
		linkAddCommand(p), linkListCommand(p), linkUpCommand(p), linkDownCommand(p), linkRemoveCommand(p), linkServeCommand(p))
}

// withLink sets up cmd to take a link's name as its one operand and to call act with it, and returns cmd. The command
// fails if the link does not exist.
func withLink(p *cli.Place, cmd *cobra.Command, act func(dir registry.Dir, name string) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cli.Operands(1, 1), completeLinks(p)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir, err := p.Dir()
		if err != nil {
			return err
		}
		if !dir.IsLink(args[0]) {
			return fmt.Errorf("there is no link %q; see: %s", args[0], dir.Command("link", "list"))
		}
		return act(dir, args[0])
	}
	return cmd
}

func completeLinks(p *cli.Place) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		dir, _ := p.Dir()
		return dir.Links(), cobra.ShellCompDirectiveNoFileComp
	}
}

func linkListCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "show each link, its state and its waiting messages", Example: "  xfer link list", Args: cli.Operands(0, 0)}
	cmd.RunE = func(*cobra.Command, []string) error {
		dir, err := p.Dir()
		if err != nil {
			return err
		}
		var links []courier.Status
		for _, name := range dir.Links() {
			links = append(links, courier.StatusOf(upgrade.Open(dir), name))
		}
		if len(links) == 0 && !cli.JSON {
			cli.Hint("There is no link. To add one: %s", dir.Command("link", "add", "NAME", "--ssh", "USER@HOST"))
		}
		return cli.PrintTable(cli.JSON, links, "LINK,STATE,WAITING,VIA,NOTE", func(s courier.Status) []string {
			via := cmp.Or(s.Command, "opened by the other machine")
			if s.SSH != "" {
				via = "ssh " + s.SSH
			}
			note := s.Error
			if note == "" && s.GaveUp > 0 {
				note = fmt.Sprintf("it gave up on %d messages, which are in %s", s.GaveUp, dir.Ledger("undelivered"))
			}
			return []string{s.Name, s.State, strconv.Itoa(s.Waiting), inert.Short(via, 60), note}
		})
	}
	return cmd
}

func linkDownCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{Use: "down LINK", Short: "stop a link until a command needs it; its messages wait", Example: "  xfer link down box"}
	return withLink(p, cmd, func(dir registry.Dir, name string) error {
		before := courier.StatusOf(upgrade.Open(dir), name)
		switch wasHeld, err := courier.Down(dir, name); {
		case err != nil:
			return err
		case !wasHeld:
			return cli.Report(cli.Effect{Outcome: "unchanged", Name: name}, "the link %s was not running", name)
		case !before.Connects():
			defer cli.Hint("The other machine opens this link, and will connect again unless it is stopped there.")
		}
		return cli.Report(cli.Effect{Outcome: "stopped", Name: name}, "stopped the link %s", name)
	})
}

func linkRemoveCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{Use: "remove LINK", Short: "stop and delete a link; its open tasks fail", Example: "  xfer link remove box"}
	force := cmd.Flags().Bool("force", false, "discard the messages that wait for it")
	return withLink(p, cmd, func(dir registry.Dir, name string) error {
		before := courier.StatusOf(upgrade.Open(dir), name)
		failed, untold, err := courier.Remove(cmd.Context(), upgrade.Open(dir), name, *force)
		if err != nil {
			return err
		}
		if failed > 0 {
			cli.Warn("the open tasks across it have failed (%d); see: %s", failed, dir.Command("tasks", "--closed", "--everyone"))
		}
		if untold {
			cli.Warn("the other machine could not be told; to end those tasks there too, run link remove on it")
		}
		if !before.Connects() {
			cli.Hint("The other machine opens this link, and makes it again if it connects; remove it there too.")
		}
		if manager, err := detectManager(cmd.Context()); err == nil {
			if s, _ := manager.Status(cmd.Context(), linkService(name)); s.Installed {
				cli.Hint("Its service is still installed; run: xfer service uninstall --link %s", name)
			}
		}
		return cli.Report(cli.Effect{Outcome: "removed", Name: name}, "removed the link %s", name)
	})
}
