package admin

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/host"
	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/scaffold"
	"github.com/xferadapterd/xfer-adapterd/plugins/agent"
	"github.com/xferadapterd/xfer-adapterd/plugins/inbox"
	"github.com/xferadapterd/xfer-adapterd/plugins/shell"
	"github.com/xferadapterd/xfer-adapterd/plugins/webhook"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

var builtinPlugins = map[string]func() sdk.Handler{"agent": agent.New, "shell": shell.New, "webhook": webhook.New, "inbox": inbox.New}

// builtins returns the built-in plugins by name. Each one runs as this same binary, with "plugin serve NAME".
func builtins() (map[string]host.Builtin, error) {
	self, err := procgroup.Self()
	if err != nil {
		return nil, err
	}
	all := map[string]host.Builtin{}
	for name, newPlugin := range builtinPlugins {
		all[name] = host.Builtin{Command: []string{self, "plugin", "serve", name}, New: newPlugin}
	}
	return all, nil
}

func pluginCommand() *cobra.Command {
	const example = "  xfer plugin new my-plugin"
	return cli.Group("plugin", "write a plugin of your own", example,
		&cobra.Command{
			Use: "new DIR", Short: "write a Go plugin and its test", Example: example, Args: cli.Operands(1, 1),
			RunE: func(_ *cobra.Command, args []string) error {
				paths, err := scaffold.Write(args[0])
				for _, path := range paths {
					err = errors.Join(err, cli.Report(cli.Effect{Outcome: "created", Path: path}, "wrote %s", path))
				}
				if err == nil {
					cli.Hint("Next: cd %s && go test && go build; its adapterd.toml shows how to run it.", argv.Join(args[0]))
				}
				return err
			},
		},
		&cobra.Command{
			Use: "serve NAME", Short: "run a built-in plugin, as the daemon does", Hidden: true,
			Example: "  xfer plugin serve shell", Args: cli.Operands(1, 1),
			RunE: func(_ *cobra.Command, args []string) error {
				newPlugin, ok := builtinPlugins[args[0]]
				if !ok {
					return fmt.Errorf("no built-in plugin is called %q", args[0])
				}
				// Linux names a process after the path that started it, which here ends in "exe". Set a more useful
				// name.
				_ = os.WriteFile("/proc/self/comm", []byte("xfer-adapterd"), 0)
				plugin := newPlugin()
				sdk.Serve(plugin)
				if closer, ok := plugin.(io.Closer); ok {
					return closer.Close()
				}
				return nil
			},
		},
	)
}
