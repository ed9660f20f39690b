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

func dial(dir registry.Dir, name string) (*net.UnixConn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: dir.LinkSocket(name)})
}

// exchange sends r to a link's holder, which may take up to limit to answer. It closes conn.
func exchange(ctx context.Context, conn *net.UnixConn, r request, limit time.Duration) (answer response, err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := wire.Write(conn, r); err != nil {
		return answer, err
	}
	_ = conn.SetDeadline(time.Now().Add(limit + slack)) // It fails only once conn is closed.
	switch err := json.NewDecoder(conn).Decode(&answer); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return answer, errors.New("its process does not answer")
	case err != nil:
		return answer, errors.New("its process has stopped")
	}
	return answer, nil
}

// ask makes one request of a link's holder, if it has one.
func ask(dir registry.Dir, name string, r request, limit time.Duration) (response, error) {
	conn, err := dial(dir, name)
	if err != nil {
		return response{}, err
	}
	return exchange(context.Background(), conn, r, limit)
}

// startAndAsk is like ask, but starts the holder if there is none.
func startAndAsk(ctx context.Context, dir registry.Dir, s link.Settings, op string, limit time.Duration) (response, error) {
	conn, err := reach(dir, s)
	if err != nil {
		return response{}, err
	}
	return exchange(ctx, conn, request{Op: op, Agent: agentSocket()}, limit)
}
