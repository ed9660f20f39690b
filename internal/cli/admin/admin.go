// Package admin implements the commands that are in xfer-adapterd but not in xfer: those that run, set up, inspect
// and maintain a daemon.
//
// Start with [Root], which registers every command. Each command is in a file named after it or after a closely
// related command.
package admin

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
)

// sections groups the commands for "xfer help all". What a newcomer needs comes first.
var sections = []struct{ title, commands string }{
	{"Every day", "ask wait reply tell tasks inbox thread cancel retry approve apply land list top"},
	{"Setting up", "install up down doctor service uninstall"},
	{"Groups and other machines", "group pause resume forget link mesh"},
	{"Handlers", "handlers config reload plugin"},
	{"Looking closer", "log status trace whoami describe gc"},
	{"For scripts and agent hosts", "send attach detach mcp hook"},
}

// Root returns the root command of xfer-adapterd. It has the everyday commands from [cli.Root], and all the commands
// of this package.
func Root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root, p := cli.Root()
	p.Mesh = func(f cli.MeshFlags, dir registry.Dir) mailbox.MeshRouter {
		return meshRouter(f, mesh.Transport{Dir: dir})
	}
	root.AddCommand(topCommand(p), installCommand(p), upCommand(p), downCommand(p), doctorCommand(p), serviceCommand(p), uninstallCommand(),
		linkCommand(p), meshCommand(p), handlersCommand(p), configCommand(p), reloadCommand(p), pluginCommand(),
		logCommand(p), statusCommand(p), traceCommand(p), whoamiCommand(p), describeCommand(p), gcCommand(p),
		attachCommand(p), detachCommand(p), mcpCommand(p), versionCommand(), manCommand())
	for _, section := range sections {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
		for name := range strings.FieldsSeq(section.commands) {
			cmd, _, _ := root.Find([]string{name})
			cmd.GroupID = section.title
			root.RemoveCommand(cmd) // The help lists commands in the order in which they were added.
			root.AddCommand(cmd)
		}
	}
	cli.AddCompletion(root)
	return root
}

// hostOptions returns the options for running a daemon with p's name and directory. It also returns that directory.
func hostOptions(p *cli.Place, configFile string) (host.Options, registry.Dir, error) {
	dir, err := p.Dir()
	if err != nil {
		return host.Options{}, dir, err
	}
	plugins, err := builtins()
	return host.Options{Dir: string(dir), Name: p.GivenName(), ConfigFile: configFile, Builtins: plugins, Version: cli.Version()}, dir, err
}

// exitUnless returns the result of a command that has printed the answer to a yes-or-no question. printErr is the
// error from printing, and is returned if it is not nil. Otherwise the command exits with status 1 unless yes is
// true.
func exitUnless(yes bool, printErr error) error {
	if printErr == nil && !yes {
		return &cli.Exit{Status: 1}
	}
	return printErr
}

func configFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("config", "", "the config `FILE` (default ~/.config/xfer/adapterd.toml, if it exists)")
}
