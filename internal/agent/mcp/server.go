// Package mcp is the MCP server that an agent host starts. It gives the agent tools, over stdio, to send and read
// Handoffs. Start reading at [Serve]; tools.go lists the tools.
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

// Options configure a server. Seat identifies the agent that it serves.
type Options struct {
	Seat      seat.Request
	Version   string
	Mesh      mesh.Source
	Remote    mailbox.MeshRouter // finds the transports of other machines
	RunDaemon seat.Daemon
}

type server struct {
	Options
	life context.Context // ends when the host exits or stdin closes
	out  *output

	keeper *seat.Keeper
	// marking is held from the moment a Handoff is put into a result until the Handoff is marked as taken.
	marking sync.Mutex
	// unmarked is the error, if any, from marking the last delivered Handoff as taken. It is guarded by marking.
	unmarked error

	agents sync.Map // an *agent for each name, since one server may serve several chats
}

// Serve answers requests until in closes, the host exits or ctx ends. If the agent cannot get a name, Serve keeps
// running and each tool call returns the reason, so that the agent sees it.
func Serve(ctx context.Context, o Options, in io.ReadCloser, out io.WriteCloser) error {
	ctx, stop := seat.While(ctx, o.Seat.HostLives)
	defer stop()
	s := &server{Options: o, life: ctx, out: &output{WriteCloser: out}}
	tools := protocol.NewServer(&protocol.Implementation{Name: "xfer-adapterd", Version: o.Version}, nil)
	if !o.Seat.ForHandler() { // A handler's agent gets no tools: it may only answer, through its handler.
		s.keeper = seat.Keep(ctx, o.Seat, o.RunDaemon)
		defer s.keeper.Wait()
		s.addTools(tools)
	}
	// Call Run in a goroutine, because it would block for ever on a write that nobody reads.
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

// awaitMarks blocks until any Handoff that is being delivered to the host has been marked as taken.
func (s *server) awaitMarks() {
	s.marking.Lock()
	defer s.marking.Unlock()
}
