package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

func approveCommand(p *Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve [REQUEST]",
		Short: "list the agents' requests for permission, or grant one",
		Example: `  xfer approve
  xfer approve h4d2m7qa
  xfer approve h4d2m7qa --deny`,
		Args: Operands(0, 1),
	}
	deny := cmd.Flags().Bool("deny", false, "refuse the request")
	cmd.RunE = opening(p.Reader, func(_ *cobra.Command, m *mailbox.Mailbox, args []string) error {
		if len(args) == 0 && *deny {
			return errors.New("--deny needs the id of a request; run approve alone to see them")
		}
		if len(args) == 0 {
			return listRequests(m)
		}
		a, err := m.Approve(args[0], !*deny)
		if err != nil {
			return err
		}
		return printRequest(a, map[bool]string{false: "approved", true: "denied"}[*deny])
	})
	return cmd
}

func listRequests(m *mailbox.Mailbox) error {
	waiting, err := m.Ledger().Approvals()
	for _, a := range waiting {
		err = cmp.Or(err, printRequest(a, "waiting"))
	}
	if len(waiting) == 0 && err == nil && !JSON {
		Hint("No request is waiting.")
	}
	return err
}

// A request is the JSON that approve prints.
type request struct {
	ledger.Approval
	State  string `json:"state"`
	Task   string `json:"task"`
	From   string `json:"from"`
	Worker string `json:"worker"`
}

func printRequest(a ledger.Approval, state string) error {
	if JSON {
		return PrintJSON(request{a, state, a.Task.ID, a.Task.From.String(), a.Name})
	}
	_, err := fmt.Print(inert.Line(fmt.Sprintf("%s %s  %s, in the task %s from %s", a.ID, state, a.Name, a.Task.ID, a.Task.From)), "\n", barred(a.Text))
	return err
}
