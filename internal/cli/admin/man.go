package admin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
)

// manCommand returns the command that writes each command's help as a man page. It does not use cobra/doc, because
// that package's Markdown and YAML libraries slow down the start of every command.
func manCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "man DIR",
		Short:   "write the man pages into DIR",
		Example: "  xfer man ~/.local/share/man/man1",
		Args:    cli.Operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o755); err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(args[0], "xfer-adapterd.1"), []byte(".so man1/xfer.1\n"), 0o644); err != nil {
				return err
			}
			return writeManPages(cmd.Root(), args[0])
		},
	}
}

func writeManPages(cmd *cobra.Command, dir string) error {
	var page strings.Builder
	section := func(title, text string) {
		if text = strings.Trim(text, "\n"); text != "" {
			fmt.Fprintf(&page, ".SH %s\n.nf\n\\&%s\n.fi\n", title, roff(text))
		}
	}
	fmt.Fprintf(&page, ".\\\" -*- coding: utf-8 -*-\n.TH %s 1\n.SH NAME\n%s \\- %s\n", strings.ToUpper(manName(cmd)), manName(cmd), roff(cmd.Short))
	section("SYNOPSIS", cmd.UseLine())
	section("DESCRIPTION", strings.TrimPrefix(cmd.Long, cmd.Short))
	section("OPTIONS", cmd.LocalFlags().FlagUsagesWrapped(72)+cmd.InheritedFlags().FlagUsagesWrapped(72))
	section("EXAMPLES", cmd.Example)
	related := ""
	for _, sub := range cmd.Commands() {
		if !sub.IsAvailableCommand() {
			continue
		}
		related += manName(sub) + "(1)\n    " + sub.Short + "\n"
		if err := writeManPages(sub, dir); err != nil {
			return err
		}
	}
	section("COMMANDS", related)
	return os.WriteFile(filepath.Join(dir, manName(cmd)+".1"), []byte(page.String()), 0o644)
}

func manName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", "\n\\&").Replace(text)
}
