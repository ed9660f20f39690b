package admin

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

func linkAddCommand(p *cli.Place) *cobra.Command {
	var given link.Settings
	var command string
	cmd := &cobra.Command{
		Use:   "add LINK --ssh DESTINATION | --command LINE",
		Short: "save a link, check it, and say what is missing",
		Long: `save a link, check it, and say what is missing

If it works, it stays up in the background. The far end can only answer what you ask,
unless you give --allow. Adding a link again replaces its settings and keeps its messages.
With only --allow, that replaces only the allowed names. With no flags, it only checks.`,
		Example: `  xfer link add box --ssh me@box
  xfer link add ci --command "docker exec -i ci xfer link serve --peer laptop"`,
		Args: cli.Operands(1, 1), ValidArgsFunction: completeLinks(p),
	}
	cmd.Flags().StringVar(&given.SSH, "ssh", "", "the `DESTINATION`, as for ssh: me@box, ssh://me@box:2222, or a Host of your config")
	cmd.Flags().StringVar(&given.SSHConfig, "ssh-config", "", "the `FILE` that ssh reads in place of ~/.ssh/config")
	cmd.Flags().StringVar(&given.Peer, "peer", "", "the `NAME` that the far end calls this machine (default: from its host name)")
	cmd.Flags().StringVar(&given.FarProgram, "far-program", "", "the `PATH` of xfer-adapterd on the far machine, if that is not on its PATH")
	cmd.Flags().StringVar(&given.FarDir, "far-dir", "", "the xfer directory `DIR` on the far machine (default ~/.pi/xfer)")
	cmd.Flags().StringVar(&command, "command", "", "a command `LINE` that runs link serve at the far end, in place of ssh")
	cmd.Flags().StringArrayVar(&given.Allow, "allow", nil, "let the far end see and reach this `NAME` here, or '*' for all; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := p.Dir()
		if err != nil {
			return err
		}
		given.Name = args[0]
		s, err := linkToSave(dir, given, command)
		if err == nil {
			err = s.Save(dir)
		}
		if err != nil {
			return err
		}
		warnOfShadowed(dir, s.Name)
		if err := courier.Check(cmd.Context(), dir, s); err != nil {
			return fmt.Errorf("the link %s is saved, but does not work: %w\n   to check it again: %s", s.Name, err, dir.Command("link", "add", s.Name))
		}
		return sayLinkIsUp(dir, s.Name)
	}
	return cmd
}

// linkToSave returns the settings that "link add" should save. It validates s and command, which come from the flags,
// and fills in missing values from the link's saved settings, if there are any.
func linkToSave(dir registry.Dir, s link.Settings, command string) (link.Settings, error) {
	if err := registry.CheckLinkName(s.Name); err != nil {
		return s, err
	}
	saved, notSaved := link.Load(dir, s.Name)
	forSSH := s.SSHConfig+s.Peer+s.FarProgram+s.FarDir != ""
	switch {
	case notSaved == nil && !saved.Connects():
		return s, fmt.Errorf("the link %s exists, and the other machine opens it; it carries both directions, so use it as it is, or choose another name", s.Name)
	case notSaved == nil && s.SSH == "" && command == "" && !forSSH:
		if s.Allow != nil {
			saved.Allow = s.Allow
		}
		s = saved
	case (s.SSH == "") == (command == ""):
		return s, fmt.Errorf("give either --ssh or --command, as in: %s", dir.Command("link", "add", s.Name, "--ssh", "USER@HOST"))
	case command != "" && forSSH:
		return s, errors.New("--peer, --ssh-config, --far-program and --far-dir go with --ssh; with --command, give --peer and --dir to its link serve")
	case command != "":
		cwd, err := os.Getwd()
		if err = cmp.Or(err, s.Command.UnmarshalTOML(command)); err != nil {
			return s, fmt.Errorf("--command: %w", err)
		}
		s.Command = s.Command.Resolve(cwd)
	default:
		s.Peer = cmp.Or(s.Peer, saved.Peer, hostAsLinkName())
	}
	var err error
	if s.SSHConfig != "" && s.SSHConfig != "none" {
		if s.SSHConfig, err = filepath.Abs(s.SSHConfig); err == nil {
			_, err = os.Stat(s.SSHConfig)
		}
	}
	s.ID = cmp.Or(saved.ID, rand.Text())
	return s, err
}

func hostAsLinkName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(strings.ToLower(host), ".")
	if host = host[:min(len(host), registry.MaxLinkName)]; registry.CheckLinkName(host) != nil {
		return "peer"
	}
	return host
}

func warnOfShadowed(dir registry.Dir, name string) {
	for _, known := range dir.KnownNames() {
		if handoff.ParseAddress(known, dir.IsLink).Route == handoff.Route(name) {
			cli.Warn("%q now means a name across this link; the one on this machine is no longer verified, and only send reaches it", known)
		}
	}
}

func sayLinkIsUp(dir registry.Dir, name string) error {
	const shown = 8
	names, _ := courier.Names(dir, name)
	var list []string
	for _, n := range names[:min(len(names), shown)] {
		list = append(list, n.Name+"@"+name)
	}
	switch {
	case len(names) == 0:
		return cli.Report(cli.Effect{Outcome: "up", Name: name, Count: new(0)}, "✅ the link %s is up, and has no name to reach yet; start one there with: xfer up --name NAME", name)
	case len(names) > shown:
		list = append(list, fmt.Sprintf("and %d more", len(names)-shown))
	}
	return cli.Report(cli.Effect{Outcome: "up", Name: name, Count: new(len(names))}, "✅ the link %s is up, and reaches %s", name, strings.Join(list, ", "))
}
