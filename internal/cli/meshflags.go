package cli

import (
	"cmp"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
)

// MeshFlags are pi-xfer's ways of naming an engine.
type MeshFlags struct {
	mesh.Source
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

// Resolved returns the flags with their defaults.
func (f *MeshFlags) Resolved() mesh.Source {
	source := f.Source
	if dir, err := registry.Default(); err == nil { // whatever --dir says, as with pi-xfer
		source.File = cmp.Or(source.File, filepath.Join(string(dir), "mesh.config.json"))
	}
	return source
}

// Client returns a client of the engine, and prints any warning about its config.
func (f *MeshFlags) Client() (*mesh.Client, error) {
	c, err := mesh.NewClient(f.Resolved())
	if err == nil && c.Warning() != "" {
		Warn("%s", c.Warning())
	}
	return c, err
}

// Routes returns the ways to other machines. options is a Transport with no Client yet.
func (f *MeshFlags) Routes(options mesh.Transport) mailbox.Router {
	return func(_ handoff.Route, verified bool) (_ transport.Transport, err error) {
		t := options
		t.MustSign = verified
		t.Client, err = mesh.NewClient(f.Resolved())
		return &t, err
	}
}
