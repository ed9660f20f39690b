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

// The operations that a link's holder accepts on its socket. No request is forwarded to the far end, which
// gets only Handoffs from the outbox and queries for its names.
const (
	opWake    = "wake"    // connect now, and send what is in the outbox
	opStatus  = "status"  // return the link's status
	opConnect = "connect" // return the status once an attempt to connect has ended
	opRedial  = "redial"  // like opConnect, but drop the connection and reread the settings first
	opAttend  = "attend"  // send the status at once, and again at each change
	opNames   = "names"   // ask the far end for its names
	opStop    = "stop"    // stop at the user's request
	opYield   = "yield"   // stop, so that another process with the same link ID can take over
)

// slack is the extra time that a command waits for an answer, beyond the holder's own time limit.
const slack = 5 * time.Second

type request struct {
	Op string `json:"op"`
	ID string `json:"id,omitempty"`
	// Agent is the caller's SSH_AUTH_SOCK. A holder in the background needs it, because the holder may have
	// outlived the login that started it, or may have been started without an ssh agent.
	Agent string `json:"agent,omitempty"`
}

func agentSocket() string { return os.Getenv("SSH_AUTH_SOCK") }

type response struct {
	Status Status      `json:"status"`
	Names  []link.Name `json:"names,omitempty"`
	// Stopped is true if the user has stopped the link.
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

// ask sends one request to a link's holder. It returns the dial error if the link has no holder.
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
