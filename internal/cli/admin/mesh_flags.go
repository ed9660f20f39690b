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

// meshSource converts the flags to a [mesh.Source], and fills in the default path of the config file.
func meshSource(f cli.MeshFlags) mesh.Source {
	source := mesh.Source(f)
	if dir, err := registry.Default(); err == nil { // As in pi-xfer, --dir does not affect this file's path.
		source.File = cmp.Or(source.File, filepath.Join(string(dir), "mesh.config.json"))
	}
	return source
}

// meshClient returns a client for the Mesh's engine, and prints any warning about the Mesh config.
func meshClient(f cli.MeshFlags) (*mesh.Client, error) {
	c, err := mesh.NewClient(meshSource(f))
	if err == nil && c.Warning() != "" {
		cli.Warn("%s", c.Warning())
	}
	return c, err
}

// meshRouter returns a function that creates a Mesh transport on demand. Each transport is a copy of options, with
// Client and MustSign filled in.
func meshRouter(f cli.MeshFlags, options mesh.Transport) mailbox.MeshRouter {
	return func(verified bool) (_ transport.Transport, err error) {
		t := options
		t.MustSign = verified
		t.Client, err = mesh.NewClient(meshSource(f))
		return &t, err
	}
}
