package admin

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
)

type installFlags struct {
	host, into  string
	allow, mesh bool
	dryRun      *bool
}

func installCommand(p *cli.Place) *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use:   "install [--host HOST] [--allow] [--into DIR]",
		Short: "let the coding agents on this machine ask each other",
		Long: `let the coding agents on this machine ask each other

It adds a skill, an MCP server and hooks to each agent host, such as Claude Code or Codex.
With --into, it only writes a skill into DIR, for the host cursor or generic.`,
		Example: `  xfer install --allow
  xfer install --host claude --dry-run
  xfer install --host generic --into .agents/skills/xfer --name worker`,
		Args: cli.Operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd, p) },
	}
	hostFlag(cmd, &f.host)
	f.dryRun = dryRunFlag(cmd)
	cmd.Flags().BoolVar(&f.allow, "allow", false, "also let our tools run without asking, and nothing else")
	cmd.Flags().StringVar(&f.into, "into", "", "only write a skill into `DIR`, and change no settings")
	cmd.Flags().BoolVar(&f.mesh, "mesh", false, "with --into, have the agent join the Mesh too")
	return cmd
}

func (f *installFlags) run(cmd *cobra.Command, p *cli.Place) error {
	// Use only the flags, not the environment: this shell's XFER_NAME must not become the name of every agent.
	options := hosts.Options{Name: p.NameFlag, Allow: f.allow}
	if p.DirFlag != "" {
		dir, err := p.Dir()
		if err != nil {
			return err
		}
		options.Dir = string(dir)
	}
	user, err := currentUser()
	if err == nil {
		user.Executable, err = service.StableExecutable()
	}
	if err == nil && (f.into != "" || cmd.Flags().Changed("host")) {
		options.Host, err = hosts.Parse(f.host)
	}
	if err == nil && options.Name != "" {
		err = registry.CheckName(options.Name)
	}
	switch {
	case err != nil:
		return err
	case f.into != "":
		return installInto(user, hosts.IntoOptions{Options: options, Into: f.into, Mesh: f.mesh, Now: time.Now()}, *f.dryRun)
	case f.mesh:
		return errors.New("--mesh goes with --into; an installed agent joins the Mesh by itself, once ~/.pi/xfer/mesh.config.json exists")
	}
	if user.Short = shortProgram(user.Executable); options.Host != nil {
		return f.install(user, options)
	}
	found := slices.DeleteFunc(hosts.All(), func(host *hosts.Host) bool { return !user.Has(host) })
	if len(found) == 0 {
		return errors.New("found no agent host on PATH or in your home directory; to set one up anyway, pass --host " + strings.Join(hosts.Names(), ", "))
	}
	return eachHost(found, func(host *hosts.Host) error {
		// When all hosts are set up at once, each keeps its existing name and directory unless a flag overrides them.
		old, _ := user.Installed(host)
		return f.install(user, hosts.Options{Host: host, Name: cmp.Or(options.Name, old.Name), Dir: cmp.Or(options.Dir, old.Dir), Allow: f.allow})
	})
}

func (f *installFlags) install(user hosts.User, options hosts.Options) error {
	plan, err := user.Install(options)
	if err := carryOut(plan, err, *f.dryRun); err != nil || *f.dryRun {
		return err
	}
	for _, w := range user.Hindrances(options.Host) {
		cli.Warn("%s: %s; %s", options.Host.Title, w.Problem, w.Fix)
	}
	return nil
}

// eachHost calls do for each host, and returns all the errors joined. A failure for one host does not stop the
// others.
func eachHost(all []*hosts.Host, do func(*hosts.Host) error) (failures error) {
	for _, host := range all {
		if err := do(host); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", host.Title, err))
		}
	}
	return failures
}

// shortProgram returns the path of the xfer program in the same directory as executable, or "" if there is none from
// the same build. The build is checked because pi-xfer has a script that is also called xfer.
func shortProgram(executable string) string {
	short := filepath.Join(filepath.Dir(executable), "xfer")
	theirs, err := buildinfo.ReadFile(short)
	if ours, ok := debug.ReadBuildInfo(); err != nil || !ok || theirs.Path != ours.Main.Path+"/cmd/xfer" || theirs.Main.Version != ours.Main.Version {
		return ""
	}
	return short
}

func installInto(user hosts.User, options hosts.IntoOptions, dryRun bool) error {
	if options.Name == "" {
		cwd, err := os.Getwd()
		if err != nil {
			return err
		}
		options.Name = registry.DefaultName(cwd)
	}
	if err := registry.CheckName(options.Name); err != nil {
		return err
	}
	plan, err := user.InstallInto(options)
	if err != nil || dryRun || cli.JSON {
		return carryOut(plan, err, dryRun)
	}
	if err := plan.Apply(); err != nil {
		return err
	}
	err = cli.Say("✅ installed %s skill into %s", options.Host, options.Into)
	for _, change := range plan.Changes {
		if change.What == hosts.Shim {
			// pi-xfer prints only its own files on stdout, so this extra file goes to stderr.
			cli.Hint("%s: %s", change.What, change.Path)
		} else {
			err = errors.Join(err, cli.Say("   %s", change.Path))
		}
	}
	printNotes(plan)
	return err
}

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "uninstall [--host HOST]",
		Short:   "undo what install did, for every agent host or for one",
		Example: "  xfer uninstall --host claude",
		Args:    cli.Operands(0, 0),
	}
	var hostName string
	hostFlag(cmd, &hostName)
	dryRun := dryRunFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		user, err := currentUser()
		if err != nil {
			return err
		}
		uninstall := func(host *hosts.Host) error {
			plan, err := user.Uninstall(host)
			return carryOut(plan, err, *dryRun)
		}
		if cmd.Flags().Changed("host") {
			host, err := hosts.Parse(hostName)
			if err != nil {
				return err
			}
			return uninstall(host)
		}
		installed := user.InstalledHosts()
		if len(installed) == 0 {
			cli.Hint("No agent host is set up, so there was nothing to change.")
		}
		return eachHost(installed, uninstall)
	}
	return cmd
}

// carryOut applies plan and prints it; in a dry run it only prints it. err is the error from making the plan. If err
// is not nil, carryOut returns it and does nothing.
func carryOut(plan *hosts.Plan, err error, dryRun bool) error {
	if err == nil && !dryRun {
		err = plan.Apply()
	}
	if err != nil {
		return err
	}
	err = printPlan(plan)
	if dryRun {
		cli.Hint("This was a dry run: nothing was changed.")
		return err
	}
	if plan.ByHand != "" {
		cli.Warn("a read-only file was left as it is; finish by hand, as printed above")
	} else if !plan.Changed() {
		cli.Hint("There was nothing to change.")
	}
	printNotes(plan)
	return err
}

func printPlan(plan *hosts.Plan) (err error) {
	if !cli.JSON {
		_, err = fmt.Print(plan, plan.ByHand)
		return err
	}
	for _, change := range plan.Changes {
		err = cmp.Or(err, cli.PrintJSON(cli.Effect{Outcome: change.Action(), Name: change.What, Path: change.Path}))
	}
	if plan.ByHand != "" {
		cli.Show(plan.ByHand)
	}
	return err
}

func printNotes(plan *hosts.Plan) {
	for _, note := range plan.Notes {
		cli.Hint("%s", note)
	}
}

func hostFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "host", "", "only the agent `HOST`, one of "+strings.Join(hosts.Names(), ", "))
	cli.CompleteFlag(cmd, "host", cobra.FixedCompletions(hosts.Names(), cobra.ShellCompDirectiveNoFileComp))
}

func dryRunFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("dry-run", false, "only say what would change")
}

func currentUser() (hosts.User, error) {
	home, homeErr := os.UserHomeDir()
	self, selfErr := os.Executable()
	return hosts.User{Home: home, Environ: os.Environ(), Executable: self}, errors.Join(homeErr, selfErr)
}
