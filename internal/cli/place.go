package cli

import (
	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// A Place holds the two flags that every command takes.
type Place struct {
	DirFlag, NameFlag string
	// Mesh is nil in a program that cannot reach the Mesh.
	Mesh func(MeshFlags, registry.Dir) mailbox.MeshRouter
}

func (p *Place) register(root *cobra.Command) {
	root.PersistentFlags().StringVar(&p.DirFlag, "dir", "", "the xfer directory `DIR` (default $XFER_DIR, else ~/.pi/xfer)")
	root.PersistentFlags().StringVar(&p.NameFlag, "name", "", "your own `NAME` (default $XFER_NAME, else see whoami)")
	CompleteFlag(root, "name", p.completeNames)
}

// Dir returns the xfer directory.
func (p *Place) Dir() (registry.Dir, error) { return registry.Locate(p.DirFlag) }

// GivenName returns the name that the user chose, if any.
func (p *Place) GivenName() string { return identity.Given(p.NameFlag) }

// Caller returns this process, in the directory.
func (p *Place) Caller() (*identity.Caller, error) {
	dir, err := p.Dir()
	return identity.NewCaller(dir, p.NameFlag), err
}

// Daemon returns the daemon that a command is about, running or not.
func (p *Place) Daemon() (dir registry.Dir, name string, err error) {
	c, err := p.Caller()
	if err == nil {
		name, err = c.Daemon()
	}
	return c.Dir, name, err
}

// Mailbox returns the Mailbox of that daemon's name.
func (p *Place) Mailbox() (*mailbox.Mailbox, error) {
	return p.open((*identity.Caller).Daemon)
}

// speaker returns the Mailbox of the name that this process proves, or is to borrow.
func (p *Place) speaker() (*mailbox.Mailbox, error) { return p.open((*identity.Caller).Speaker) }

// Reader returns the Mailbox of the same name, for reading.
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
