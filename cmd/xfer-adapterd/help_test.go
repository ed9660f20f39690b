package main

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli/admin"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestHelpFitsOneScreen(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	help := b.Run("--help")
	expect.Contains(t, help, "\n  up ", "\n  ask ", "\n  land ", "xfer help all")
	if count := strings.Count(help, "\n"); count >= 24 {
		t.Errorf("the help and a prompt need %d lines", count+1)
	}
	for line := range strings.SplitSeq(help, "\n") {
		if utf8.RuneCountInString(line) > 80 {
			t.Errorf("this line is wider than 80 columns: %s", line)
		}
	}
}

func TestEveryCommandHasPlainHelp(t *testing.T) {
	t.Parallel()
	b := testbed.New(t)
	jargon := regexp.MustCompile(`Handoff|xfer-adapterd [a-z]+ (--|[A-Z])|pi-xfer`)
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		expect.Contains(t, cmd.Example, cmd.CommandPath())
		if found := jargon.FindString(b.Run(append(strings.Fields(cmd.CommandPath())[1:], "--help")...)); found != "" {
			t.Errorf("the help of %s says %q", cmd.CommandPath(), found)
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	root, all := admin.Root(), b.Run("help", "all")
	visit(root)
	for _, cmd := range root.Commands() {
		expect.Contains(t, all, "\n  "+cmd.Name()+" ")
	}
}
