package admin

import (
	"cmp"
	"path/filepath"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
)

// meshSource returns the flags with their defaults.
func meshSource(f cli.MeshFlags) mesh.Source {
	source := mesh.Source(f)
	if dir, err := registry.Default(); err == nil { // As with pi-xfer, --dir does not move this file.
		source.File = cmp.Or(source.File, filepath.Join(string(dir), "mesh.config.json"))
	}
	return source
}

// meshClient returns a client of the engine, and prints any warning about its config.
func meshClient(f cli.MeshFlags) (*mesh.Client, error) {
	c, err := mesh.NewClient(meshSource(f))
	if err == nil && c.Warning() != "" {
		cli.Warn("%s", c.Warning())
	}
	return c, err
}

// meshRouter returns the way to the Mesh. options is a Transport that has no Client yet.
func meshRouter(f cli.MeshFlags, options mesh.Transport) mailbox.MeshRouter {
	return func(verified bool) (_ transport.Transport, err error) {
		t := options
		t.MustSign = verified
		t.Client, err = mesh.NewClient(meshSource(f))
		return &t, err
	}
}
