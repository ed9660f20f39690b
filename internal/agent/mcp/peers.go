package mcp

import (
	"context"
	"errors"
	"fmt"

	"github.com/xferadapterd/xfer-adapterd/internal/control"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
	"github.com/xferadapterd/xfer-adapterd/internal/view"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

type peersArgs struct {
	Mesh   bool `json:"mesh,omitempty" jsonschema:"list the names on the Mesh instead"`
	Offset uint `json:"offset,omitempty" jsonschema:"where to go on in a long list"`
}

func (c call) peers(ctx context.Context, in peersArgs) (string, error) {
	list := c.localPeers
	if in.Mesh {
		list = c.meshPeers
	}
	rows, err := list(ctx)
	if err != nil {
		return "", errors.New(explain(err))
	}
	return fmt.Sprintf("Your name is %q.\n", c.mailbox.Name()) + c.meshStanding() + c.listing("peers", rows, in.Offset), nil
}

func (c call) localPeers(context.Context) (rows []string, err error) {
	dir := c.Seat.Dir
	peers, err := view.Peers(dir)
	for _, p := range peers {
		rows = append(rows, fmt.Sprintf("%q %s activity=%s kind=%q cwd=%q %q", p.Name, p.Liveness(), p.Activity, p.Kind, dir.Metadata(p.Name).Cwd, p.Description))
	}
	for _, p := range view.Down(dir) {
		rows = append(rows, fmt.Sprintf("%q down: what you send waits for it", p.Name))
	}
	for _, p := range view.Far(dir, true) {
		state := p.Liveness()
		if p.Status != nil {
			state = *p.Status + ": what you send waits for it"
		}
		rows = append(rows, fmt.Sprintf("%q %s, on another machine, kind=%q %q", p.Name, state, p.Kind, p.Description))
	}
	groups, groupsErr := dir.Groups()
	for _, g := range groups {
		rows = append(rows, fmt.Sprintf("%q a group of %q", handoff.Address{Name: g.Name, Group: true}, g.Members))
	}
	return rows, errors.Join(err, groupsErr)
}

func (c call) meshPeers(ctx context.Context) (rows []string, err error) {
	client, err := mesh.NewClient(c.Mesh)
	if err != nil {
		return nil, err
	}
	nodes, err := client.List(ctx)
	for _, n := range nodes {
		rows = append(rows, fmt.Sprintf("%q %s %q", handoff.Address{Name: n.Name, Route: handoff.Mesh}, n.Verdict, n.Description))
	}
	return rows, err
}

// meshStatus returns the Mesh status of the agent's daemon, or "" unless that daemon is configured to join the
// Mesh.
func (c call) meshStatus() string {
	status, _ := control.Status(c.Seat.Dir, c.mailbox.Name())
	return status.Mesh
}

// meshStanding returns text that tells the agent whether it can be reached on the Mesh. It returns "" unless the
// daemon is configured to join the Mesh.
func (c call) meshStanding() string {
	switch status := c.meshStatus(); status {
	case "":
		return ""
	case wire.MeshConnected:
		return "You are on the Mesh too.\n"
	default:
		return "You are not on the Mesh for now:\n" + fenced(newFence(), inert.Short(status, 300))
	}
}
