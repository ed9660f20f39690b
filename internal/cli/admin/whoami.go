package admin

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

func whoamiCommand(p *cli.Place) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "whoami",
		Short:   "show the name that this process is verified as; exit 1 if none",
		Example: "  xfer whoami",
		Args:    cli.Operands(0, 0),
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		caller, err := p.Caller()
		if err != nil {
			return err
		}
		proof, err := findProof(caller)
		if err != nil {
			return err
		}
		if cli.JSON {
			return cli.PrintJSON(proof)
		}
		how := "holds the name"
		if proof.Method == handoff.ByCallback {
			how = "is attached to the name's daemon"
		}
		return cli.Say("%s  verified (%s): this process descends from pid %d, which %s", proof.Name, proof.Method, proof.PID, how)
	}
	return cmd
}

// findProof returns the caller's proof of the name that the user gave or, if none was given, of any name. If there is
// no such proof, the error says how to get one.
func findProof(caller *identity.Caller) (identity.Proof, error) {
	dir, proofs := caller.Dir, caller.Proofs()
	proof, proven := caller.Proof(caller.Named())
	name := cmp.Or(caller.Named(), proof.Name)
	if name == "" {
		// Check for a sandbox before suggesting "attach". A sandbox that blocks sockets also hides the caller's
		// ancestors, and attaching would not help.
		for _, known := range dir.KnownNames() {
			if err := dir.Probe(known); errors.Is(err, syscall.EPERM) {
				return identity.Proof{}, control.Blocked(known, err)
			}
		}
		return identity.Proof{}, fmt.Errorf("this process can prove no name in %s, so ask, tell and reply borrow the name cli, and send is unverified\n"+
			"   If your daemon runs:  %s\n"+
			"   If not:               %s -- YOUR-AGENT-OR-SHELL",
			dir, dir.Command("attach", "--name", "NAME"), dir.Command("up", "--name", "NAME"))
	}
	switch err := dir.Probe(name); {
	case registry.IsDead(err):
		return identity.Proof{}, fmt.Errorf("nobody holds %q, so it cannot be proven; start it with: %s", name, dir.StartCommand(name))
	case err != nil:
		return identity.Proof{}, control.Blocked(name, err)
	case proven:
		return proof, nil
	case len(proofs) > 0:
		return identity.Proof{}, fmt.Errorf("this process can prove %q, and not %q; unset XFER_NAME or leave out --name", proofs[0].Name, name)
	}
	return identity.Proof{}, fmt.Errorf("this process cannot prove %q; if that daemon is yours, run: %s", name, dir.Command("attach", "--name", name))
}
