package host

import (
	"cmp"
	"context"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// joinMesh keeps d on the Mesh until leave is called. It does nothing if d has no Mesh options. An agent needs its
// local name even if the engine is down, so an agent's daemon does not wait for the connection.
func (d *Daemon) joinMesh(ctx context.Context) (leave func(), err error) {
	if d.mesh == nil {
		return func() {}, nil
	}
	if warning := d.mesh.Warning(); warning != "" {
		d.log.Warn(warning)
	}
	state := d.dir.State(d.name, "mesh")
	if err := durable.MkdirAll(state); err != nil {
		return nil, err
	}
	receiver := &mesh.Receiver{Name: d.name, Verifier: &d.verifier, Accept: d.receiver.Accept, Log: d.log}
	options := mesh.NodeOptions{
		Name: d.name, StateDir: state, MaxBody: handoff.MaxDocument + wire.MaxFrame, Receive: receiver.Receive, Logger: d.log.Named("mesh"),
		Description: func() string { return d.dir.Description(d.name) },
		SetDescription: func(text string) error {
			if err := d.dir.SetDescription(d.name, text); err != nil {
				return err
			}
			return d.claim.Describe(d.dir.Description(d.name))
		},
	}
	var node *mesh.Node
	if d.options.Agent {
		node = d.mesh.JoinSoon(ctx, options)
	} else {
		node, err = d.mesh.Join(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	d.node.Store(node)
	return func() { node.Close() }, nil
}

// meshTransport is the daemon's [mailbox.MeshRouter].
func (d *Daemon) meshTransport(bool) (transport.Transport, error) {
	if d.mesh == nil {
		return nil, mailbox.NotOnMesh(d.name)
	}
	return &mesh.Transport{Client: d.mesh, Dir: d.dir, MustSign: true}, nil
}

// OnMesh reports whether d currently holds its name on the Mesh.
func (d *Daemon) OnMesh() bool { return d.meshStatus() == wire.MeshConnected }

// meshStatus describes the connection to the Mesh. It is empty if d does not use the Mesh.
func (d *Daemon) meshStatus() string {
	const connecting = "connecting"
	node := d.node.Load()
	switch {
	case d.mesh == nil:
		return ""
	case node == nil:
		return connecting
	}
	if state := node.State(); !state.Connected {
		return cmp.Or(state.Error, connecting)
	}
	return wire.MeshConnected
}
