package courier

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// What can be asked of a link's holder, over its socket. None of it reaches the far end
// but as a Handoff from the outbox, or as the question for its names.
const (
	opWake    = "wake"    // connect now, and send what is in the outbox
	opStatus  = "status"  // say how the link stands
	opConnect = "connect" // the same, once an attempt to connect has ended
	opRedial  = "redial"  // the same, with a new connection and the settings read again
	opAttend  = "attend"  // say how it stands, and again at each change
	opNames   = "names"   // ask the far end for its names
	opStop    = "stop"    // stop, because the user says so
	opYield   = "yield"   // stop, for a successor with the link's ID
)

// slack is how much longer than its holder's own limit a command waits for an answer.
const slack = 5 * time.Second

type request struct {
	Op string `json:"op"`
	ID string `json:"id,omitempty"`
	// Agent is the sender's SSH_AUTH_SOCK. A link in the background may have
	// outlived the login that started it, or have been started with none.
	Agent string `json:"agent,omitempty"`
}

func agentSocket() string { return os.Getenv("SSH_AUTH_SOCK") }

type response struct {
	Status Status      `json:"status"`
	Names  []link.Name `json:"names,omitempty"`
	// Stopped says that the user has stopped the link.
	Stopped bool `json:"stopped,omitempty"`
	// Error says why Names could not be fetched.
	Error string `json:"error,omitempty"`
}

// A call is a connection to a link's holder, which carries one request.
type call struct {
	*net.UnixConn
	responses *json.Decoder
}

func dial(dir registry.Dir, name string) (*call, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: dir.LinkSocket(name)})
	if err != nil {
		return nil, err
	}
	return &call{conn, json.NewDecoder(conn)}, nil
}

func (c *call) send(r request) error { return wire.Write(c, r) }

// receive waits for the next response, for up to limit unless that is zero.
func (c *call) receive(ctx context.Context, limit time.Duration) (r response, err error) {
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if limit > 0 {
		_ = c.SetDeadline(time.Now().Add(limit)) // It fails only once c is closed.
	}
	switch err := c.responses.Decode(&r); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return r, errors.New("its process does not answer")
	case err != nil:
		return r, errors.New("its process has stopped")
	}
	return r, nil
}

// ask makes one request, and closes c.
func (c *call) ask(ctx context.Context, r request, limit time.Duration) (response, error) {
	defer c.Close()
	if err := c.send(r); err != nil {
		return response{}, err
	}
	return c.receive(ctx, limit+slack)
}

// ask makes one request of a link's holder, if it has one.
func ask(dir registry.Dir, name string, r request, limit time.Duration) (response, error) {
	c, err := dial(dir, name)
	if err != nil {
		return response{}, err
	}
	return c.ask(context.Background(), r, limit)
}
