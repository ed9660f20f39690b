package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
)

// maxCompletions is the maximum number of ids that shell completion offers.
const maxCompletions = 100

// CompleteFlag registers the shell completion function for a flag of cmd. It panics if cmd has no such flag.
func CompleteFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // This is a programming error, such as a misspelt flag name.
	}
}

func (p *Place) completeNames(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	dir, _ := p.Dir()
	names, _ := view.Names(dir)
	return offer(names, nil), cobra.ShellCompDirectiveNoFileComp
}

// CompleteName is the completion function for a command whose only operand is a NAME.
func (p *Place) CompleteName(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return p.completeNames(cmd, args, prefix)
}

// completeTarget completes the operands TARGET FILE.
func (p *Place) completeTarget(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	names, directive := p.completeNames(cmd, args, prefix)
	dir, _ := p.Dir()
	for _, link := range dir.Links() {
		for _, far := range courier.LastNames(dir, link) {
			// Offer only plain names, because another machine chose them. Offer none to send, which would treat
			// NAME@LINK as a local name.
			if handoff.IsPlain(far.Name) && cmd.Name() != "send" {
				names = append(names, far.Name+"@"+link)
			}
		}
	}
	return names, directive
}

// CompleteID is the completion function for an ID operand. It offers the latest ids in the Inbox. Senders choose
// these ids and completion puts them on a command line, so it offers only ids that pass [handoff.IsPlain].
func (p *Place) CompleteID(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	m, err := p.Mailbox()
	if len(args) > 0 || err != nil {
		return nil, cobra.ShellCompDirectiveDefault
	}
	ids, _ := m.Inbox().LatestIDs(maxCompletions)
	return slices.DeleteFunc(ids, func(id string) bool { return !handoff.IsPlain(id) }), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// completeTask offers the ids of the caller's open tasks.
func (p *Place) completeTask(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	if m, err := p.Reader(); err == nil {
		tasks, _ := m.Ledger().List(ledger.Query{Name: m.Name()})
		for _, t := range slices.Backward(tasks) {
			if handoff.IsPlain(t.ID) && len(ids) < maxCompletions {
				ids = append(ids, t.ID)
			}
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

// AddCompletion adds cobra's "completion" command to root, and gives it the same help and errors as a [Group].
func AddCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, _ := root.Find([]string{"completion"})
	like := Group(cmd.Use, "print the completion script for a shell", "  source <(xfer completion bash)")
	cmd.Short, cmd.Example, cmd.Args, cmd.RunE = like.Short, like.Example, like.Args, like.RunE
	cmd.PersistentPreRun = func(*cobra.Command, []string) {
		if !RunByShort() { // Generate the script for the program name that the user typed.
			root.Use = "xfer-adapterd"
		}
	}
	for _, shell := range cmd.Commands() {
		shell.Example = "  " + shell.CommandPath()
	}
}
