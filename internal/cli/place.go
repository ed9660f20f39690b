package cli

import (
	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// A Place says which xfer directory a command works in, and under which name. It holds the values of --dir and
// --name, which every command takes.
type Place struct {
	DirFlag, NameFlag string
	// Mesh returns the router for sending over the Mesh. It is nil in the command tree that [Root] returns, which has
	// no Mesh support; package admin sets it.
	Mesh func(MeshFlags, registry.Dir) mailbox.MeshRouter
}

func (p *Place) register(root *cobra.Command) {
	root.PersistentFlags().StringVar(&p.DirFlag, "dir", "", "the xfer directory `DIR` (default $XFER_DIR, else ~/.pi/xfer)")
	root.PersistentFlags().StringVar(&p.NameFlag, "name", "", "your own `NAME` (default $XFER_NAME, else cli or the name that whoami shows)")
	CompleteFlag(root, "name", p.completeNames)
}

// Dir returns the xfer directory.
func (p *Place) Dir() (registry.Dir, error) { return registry.Locate(p.DirFlag) }

// GivenName returns the name that the user chose with --name or XFER_NAME, or "" if there is none.
func (p *Place) GivenName() string { return identity.Given(p.NameFlag) }

// Caller returns the identity of this process in the xfer directory.
func (p *Place) Caller() (*identity.Caller, error) {
	dir, err := p.Dir()
	return identity.NewCaller(dir, p.NameFlag), err
}

// Daemon returns the directory and the name of the daemon that a command applies to. That daemon need not be running.
// See [identity.Caller.Daemon] for how it is chosen.
func (p *Place) Daemon() (dir registry.Dir, name string, err error) {
	c, err := p.Caller()
	if err == nil {
		name, err = c.Daemon()
	}
	return c.Dir, name, err
}

// Mailbox returns the Mailbox of the name that [Place.Daemon] returns.
func (p *Place) Mailbox() (*mailbox.Mailbox, error) {
	return p.open((*identity.Caller).Daemon)
}

// speaker returns the Mailbox for a command that must send as a verified sender. Its name is one that this process
// can prove, or else one that the process will borrow.
func (p *Place) speaker() (*mailbox.Mailbox, error) { return p.open((*identity.Caller).Speaker) }

// Reader returns the Mailbox of the caller's own name, for a command that does not need to prove that name. See
// [identity.Caller.Reader].
func (p *Place) Reader() (*mailbox.Mailbox, error) {
	return p.open(func(c *identity.Caller) (string, error) { return c.Reader(), nil })
}

func (p *Place) open(choose func(*identity.Caller) (string, error)) (*mailbox.Mailbox, error) {
	c, err := p.Caller()
	if err != nil {
		return nil, err
	}
	name, err := choose(c)
	m := mailbox.OpenAs(c, name)
	p.useMesh(m, MeshFlags{})
	return m, err
}
