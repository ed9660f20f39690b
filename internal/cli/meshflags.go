package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
)

// MeshFlags are the flags that select the Mesh's engine, and are the same as pi-xfer's. Package admin turns them into
// a client, so that xfer does not need to link the Mesh's libraries.
type MeshFlags struct {
	File, Engine, Namespace, Token, Pool string
}

// RegisterFile adds only --mesh-config to cmd.
func (f *MeshFlags) RegisterFile(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.File, "mesh-config", "", "the Mesh's config `FILE` (default ~/.pi/xfer/mesh.config.json)")
}

// Register adds all of the flags to cmd.
func (f *MeshFlags) Register(cmd *cobra.Command) {
	f.RegisterFile(cmd)
	cmd.Flags().StringVar(&f.Engine, "engine", "", "the engine's `URL`; no config file is read then")
	cmd.Flags().StringVar(&f.Namespace, "namespace", "", "the engine's `NAMESPACE`")
	cmd.Flags().StringVar(&f.Token, "token", "", "the engine's `TOKEN`; other users can see it in ps, so prefer the config file")
	cmd.Flags().StringVar(&f.Pool, "pool", "", "the engine's `POOL` for this Node")
}

// RegisterHidden is like [MeshFlags.Register], but hides the flags from cmd's help. It is for commands that seldom
// need the Mesh.
func (f *MeshFlags) RegisterHidden(cmd *cobra.Command) {
	f.Register(cmd)
	for _, name := range []string{"mesh-config", "engine", "namespace", "token", "pool"} {
		cmd.Flags().Lookup(name).Hidden = true
	}
}

// errNeedsMesh tells [Main] to run the command again with the full command tree, which can reach the Mesh. A command
// must return it before it reads stdin or changes anything.
var errNeedsMesh = errors.New("this needs the Mesh")

// checkMesh returns errNeedsMesh if one of the addresses is on the Mesh and p has no Mesh support.
func (p *Place) checkMesh(addresses ...handoff.Address) error {
	if p.Mesh == nil && slices.ContainsFunc(addresses, func(a handoff.Address) bool { return a.Route == handoff.Mesh }) {
		return errNeedsMesh
	}
	return nil
}

// useMesh gives m a route to the Mesh, if p has Mesh support.
func (p *Place) useMesh(m *mailbox.Mailbox, f MeshFlags) {
	if p.Mesh != nil {
		m.Mesh = p.Mesh(f, m.Dir())
	}
}
