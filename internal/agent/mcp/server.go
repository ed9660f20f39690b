// Package mcp serves an agent's Handoffs to it as MCP tools over stdio.
package mcp

import (
	"context"
	"io"
	"sync"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh"
)

// Options say whom a server serves.
type Options struct {
	Seat      seat.Request
	Version   string
	Mesh      mesh.Source
	Remote    mailbox.MeshRouter // finds the transports of other machines
	RunDaemon seat.Daemon
}

type server struct {
	Options
	life context.Context // ends with the host, or with stdin
	out  *output

	keeper *seat.Keeper
	// marking is held from when a Handoff goes into a result until it is marked.
	marking sync.Mutex
	// unmarked, under marking, is why the last result's Handoff is still pending.
	unmarked error

	agents sync.Map // an *agent for each name, since one server may serve several chats
}

// Serve answers requests until in closes, the host dies or ctx ends. A name
// that cannot be had does not stop it: the tools say why, where the agent reads.
func Serve(ctx context.Context, o Options, in io.ReadCloser, out io.WriteCloser) error {
	ctx, stop := seat.While(ctx, o.Seat.HostLives)
	defer stop()
	s := &server{Options: o, life: ctx, out: &output{WriteCloser: out}}
	tools := protocol.NewServer(&protocol.Implementation{Name: "xfer-adapterd", Version: o.Version}, nil)
	if !o.Seat.ForHandler() { // Its answer goes back through its handler, and it may send nothing else.
		s.keeper = seat.Keep(ctx, o.Seat, o.RunDaemon)
		defer s.keeper.Wait()
		s.addTools(tools)
	}
	// Run would wait for ever on a write that nobody reads.
	ended := make(chan error, 1)
	go func() {
		ended <- tools.Run(ctx, &protocol.IOTransport{Reader: newInput(in, s.out, stop), Writer: s.out, MaxLineLength: -1})
	}()
	var err error
	select {
	case <-ctx.Done():
	case err = <-ended:
	}
	if ctx.Err() != nil {
		err = nil
	}
	stop()
	s.awaitMarks()
	return err
}

// awaitMarks returns once what was given to the host has been marked as taken.
func (s *server) awaitMarks() {
	s.marking.Lock()
	defer s.marking.Unlock()
}
