package mesh_test

import (
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/meshtest"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/transporttest"
)

func TestSuite(t *testing.T) {
	onBothEngines(t, func(t *testing.T, _ *meshtest.Engine, c *mesh.Client) {
		transporttest.Run(t, func(t *testing.T, name string, accept transport.Accept) transport.Transport {
			log := hclog.NewNullLogger()
			receiver := &mesh.Receiver{Name: name, Verifier: new(identity.Verifier), Accept: accept, Log: log}
			options := new(holder).options(name, t.TempDir())
			options.Receive = receiver.Receive
			node, err := c.Join(t.Context(), options)
			expect.OK(t, err)
			t.Cleanup(node.Close)
			waitReachable(t, c, name)
			return &mesh.Transport{Client: c, Dir: registry.Dir(t.TempDir())}
		})
	})
}
