package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// firstScreen lists the commands that "xfer --help" shows. The page must fit a terminal of 24 lines.
const firstScreen = "up ask tell wait tasks thread approve retry cancel land inbox reply top install down doctor"

// helpPrefix begins every help page, because pi-xfer's help begins this way.
const helpPrefix = "xfer-adapterd — "

// addHelp gives root a short help page, and a help command whose topic "all" prints the full one.
func addHelp(root *cobra.Command) {
	cobraHelp := root.HelpFunc()
	fullHelp := func(cmd *cobra.Command) {
		fmt.Fprint(cmd.OutOrStdout(), helpPrefix)
		cobraHelp(cmd, nil)
	}
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		if cmd == root {
			printFirstScreen(root)
		} else {
			fullHelp(cmd)
		}
	})
	root.SetHelpCommand(&cobra.Command{
		Use:     "help [COMMAND | all]",
		Short:   "explain one command, or list them all",
		Example: "  xfer help inbox take\n  xfer help all",
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			topic, _, _ := root.Find(args)
			for _, sub := range topic.Commands() {
				if sub.IsAvailableCommand() {
					names = append(names, sub.Name())
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			topic, rest, _ := root.Find(args)
			topic.InitDefaultHelpFlag()
			switch {
			case slices.Equal(args, []string{"all"}):
				root.InitDefaultVersionFlag()
				fullHelp(root)
				return nil
			case len(rest) > 0 && topic.HasSubCommands():
				return errUnknownCommand(topic, rest[0])
			}
			return topic.Help()
		},
	})
	root.InitDefaultHelpCmd()
}

func printFirstScreen(root *cobra.Command) {
	out := root.OutOrStdout()
	fmt.Fprintf(out, "%s%s\n%s\n\n", helpPrefix, root.Short, root.Example)
	for name := range strings.FieldsSeq(firstScreen) {
		cmd, _, _ := root.Find([]string{name})
		fmt.Fprintf(out, "  %-9s %s\n", name, cmd.Short)
	}
	fmt.Fprintln(out, "\n\"xfer help COMMAND\" explains one command, and \"xfer help all\" lists the rest.")
}
