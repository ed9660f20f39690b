package admin

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func meshCommand(p *cli.Place) *cobra.Command {
	return cli.Group("mesh", "reach names on other machines, through a Rivet engine", "  xfer mesh list",
		meshSendCommand(p), meshListCommand(), meshStatusCommand(p), meshDownCommand(p), meshKeyCommand(p))
}

func meshSendCommand(p *cli.Place) *cobra.Command {
	var f cli.SendFlags
	var m cli.MeshFlags
	var t mesh.Transport
	cmd := &cobra.Command{
		Use:   "send TARGET FILE|- SUMMARY… --kind task|notification",
		Short: "send a message to a name on the Mesh",
		Long: `send a message to a name on the Mesh

It prints "queued" once the target has stored the message.
With --keep it also prints that, after a warning, for one that waits in your outbox.`,
		Example: "  xfer mesh send worker plan.md Review the plan --kind task --keep 1h",
		Args:    cli.Operands(3, -1), Annotations: cli.TakesWords,
	}
	f.Register(cmd, p)
	m.Register(cmd)
	cmd.Flags().BoolVar(&t.NoPreflight, "no-preflight", false, "send without first asking whether the target is live")
	keyFile := cmd.Flags().String("key", "", "sign with the key in `FILE`, for a machine with no daemon")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if t.Dir, err = p.Dir(); err != nil {
			return err
		}
		// Check the flags first, so that a mistake in them is not reported as a failed send with an outcome.
		if _, err := mesh.NewClient(meshSource(m)); err != nil {
			return err
		}
		if *keyFile != "" {
			if t.Key, err = identity.ReadKey(*keyFile); err != nil {
				return err
			}
		}
		return f.Send(cmd, p, handoff.Mesh, meshRouter(m, t), args)
	}
	return cmd
}

func meshListCommand() *cobra.Command {
	var m cli.MeshFlags
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "list the names on the Mesh, and whether each can be reached",
		Example: "  xfer mesh list",
		Args:    cli.Operands(0, 0),
	}
	m.Register(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := meshClient(m)
		if err != nil {
			return err
		}
		peers, err := c.List(cmd.Context())
		return errors.Join(err, cli.PrintTable(cli.JSON, peers, "NAME,DELIVERY,POOL,DESCRIPTION", func(p mesh.Peer) []string {
			return []string{p.Name, p.Mark() + " " + p.Verdict, p.Pool, p.Description}
		}))
	}
	return cmd
}

func meshStatusCommand(p *cli.Place) *cobra.Command {
	var m cli.MeshFlags
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "say whether your name can be reached on the Mesh; exit 1 if not",
		Example: "  xfer mesh status --name worker",
		Args:    cli.Operands(0, 0),
	}
	m.Register(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, dir, name, err := meshNode(p, m)
		if err != nil {
			return err
		}
		r := c.Check(cmd.Context(), name)
		if live, _ := control.Status(dir, name); !r.Reachable && live.Mesh != "" && live.Mesh != wire.MeshConnected {
			r.Problem += "; the daemon says: " + live.Mesh
		}
		switch {
		case cli.JSON:
			err = cli.PrintJSON(r)
		case r.Reachable:
			err = cli.Say("%q can be reached on the Mesh (%s)", name, r.Verdict)
		default:
			err = errors.Join(cli.Say("%q cannot be reached on the Mesh: %s", name, r.Problem), cli.Say("fix: %s", r.Fix))
		}
		return exitUnless(r.Reachable, err)
	}
	return cmd
}

func meshDownCommand(p *cli.Place) *cobra.Command {
	var m cli.MeshFlags
	cmd := &cobra.Command{
		Use:     "down",
		Short:   "remove your name from the Mesh; its Inbox and key stay",
		Example: "  xfer mesh down --name worker",
		Args:    cli.Operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, _, name, err := meshNode(p, m)
			if err != nil {
				return err
			}
			actor, err := c.Down(cmd.Context(), name)
			switch {
			case err != nil:
				return err
			case actor == "":
				return cli.Report(cli.Effect{Outcome: "unchanged", Name: name}, `no mesh node "%s"; nothing to destroy`, name)
			}
			return cli.Report(cli.Effect{Outcome: "removed", Name: name, ID: actor}, `🛑 mesh node "%s" destroyed (actor %s)`, name, actor)
		},
	}
	m.Register(cmd)
	return cmd
}

func meshNode(p *cli.Place, m cli.MeshFlags) (c *mesh.Client, dir registry.Dir, name string, err error) {
	if c, err = meshClient(m); err == nil {
		dir, name, err = p.Daemon()
	}
	return c, dir, name, err
}

func meshKeyCommand(p *cli.Place) *cobra.Command {
	return &cobra.Command{
		Use:     "key",
		Short:   "print your name's public key, for receivers to pin",
		Example: "  xfer mesh key --name lead",
		Args:    cli.Operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			dir, name, err := p.Daemon()
			if errors.Is(err, identity.ErrNoName) {
				name, err = host.ResolveName(host.Options{})
			}
			if err = cmp.Or(err, registry.CheckName(name)); err != nil {
				return err
			}
			key, err := identity.KeyFor(dir, name)
			if err != nil {
				return fmt.Errorf("the key of %q: %w", name, err)
			}
			defer cli.Hint("Receivers pin it for %q under [mesh.trust]. The private key is %s", name, identity.KeyPath(dir, name))
			return cli.Report(cli.Text{Text: key.Public().String()}, "%s", key.Public())
		},
	}
}
