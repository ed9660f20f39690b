package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/mesh/envoy"
)

const (
	// readTimeout limits the wait for each complete message. The engine pings every 3 s.
	readTimeout  = 30 * time.Second
	writeTimeout = 15 * time.Second
	// registration is how long the engine may still need to register a runner after it has sent Init.
	registration = 100 * time.Millisecond
)

// A connection is one envoy socket to the engine.
type connection struct {
	session   *session
	responder *responder
	socket    *websocket.Conn
	pool, key string

	// ctx is cancelled when the socket closes, and its cause says why.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	ready   chan struct{} // signalled by Init
	stopped chan struct{} // signalled when the Node's actor has stopped
	done    chan struct{} // closed when the read loop has ended

	uploads map[envoy.RequestID]*call // used by the read loop only

	// unrecorded is the run of the Node's actor whose stop the engine has not confirmed.
	unrecorded atomic.Pointer[envoy.Run]

	mu       sync.Mutex
	draining bool
	serving  sync.WaitGroup
}

// dial opens an envoy socket, and returns once the engine has accepted the runner.
func dial(ctx context.Context, s *session, r *responder, pool, key string) (*connection, error) {
	query := url.Values{
		"protocol_version": {strconv.Itoa(envoy.Version)},
		"namespace":        {s.namespace},
		"pool_name":        {pool},
		"envoy_key":        {key},
		"version":          {"1"}, // a higher one would drain the pool's rivetkit runners
	}
	options := &websocket.DialOptions{HTTPClient: s.client.http, Subprotocols: []string{"rivet"}}
	if s.token != "" {
		options.Subprotocols = append(options.Subprotocols, "rivet_token."+s.token)
	}
	socket, _, err := websocket.Dial(ctx, s.url("/envoys/connect", query), options) //nolint:bodyclose // the library owns the body
	if err != nil {
		return nil, &problem{
			what: fmt.Sprintf("cannot open a WebSocket to the engine at %s (%s)", s.client.endpoint, s.quote(err.Error())),
			fix:  "if a proxy is in front of it, let that pass WebSockets",
		}
	}
	socket.SetReadLimit(2 * engineMaxBody)
	conn := &connection{
		session: s, responder: r, socket: socket, pool: pool, key: key,
		ready: make(chan struct{}, 1), stopped: make(chan struct{}, 1), done: make(chan struct{}),
		uploads: map[envoy.RequestID]*call{},
	}
	conn.ctx, conn.cancel = context.WithCancelCause(context.Background())
	conn.send(envoy.Metadata(actorType))
	go conn.read()

	select {
	case <-conn.ready:
		retry.Sleep(ctx, registration)
		return conn, nil
	case <-conn.ctx.Done():
		if err = context.Cause(conn.ctx); errorName(err) == "ws.invalid_request" {
			err = cmp.Or(s.tooOld(ctx), err)
		}
	case <-ctx.Done():
		err = s.unreachable(ctx.Err())
	}
	conn.close()
	return nil, err
}

// tooOld returns an error if the engine does not support our version of the envoy protocol. The oldest
// engines report no version, and count as too old.
func (s *session) tooOld(ctx context.Context) error {
	var metadata struct {
		Version  string `json:"version"`
		Protocol int    `json:"envoy_protocol_version"`
	}
	if _, err := s.rest(ctx, http.MethodGet, "/metadata", nil, nil, &metadata); err != nil || metadata.Protocol >= envoy.Version {
		return nil //nolint:nilerr // its age is then not known to be the cause
	}
	return &problem{
		what:    fmt.Sprintf("the engine at %s, version %s, is too old: it does not speak envoy protocol %d", s.client.endpoint, s.quote(metadata.Version), envoy.Version),
		fix:     "upgrade it to 2.3.19 or later",
		lasting: true,
	}
}

// send writes a message. A failure closes the socket, which the read loop reports.
func (conn *connection) send(message []byte) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	_ = conn.socket.Write(ctx, websocket.MessageBinary, message)
}

func (conn *connection) read() {
	defer close(conn.done)
	defer conn.dropUploads(0)
	for {
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		_, data, err := conn.socket.Read(ctx)
		cancel()
		if err != nil {
			conn.cancel(conn.explainClose(err))
			return
		}
		message, err := envoy.Decode(data)
		if err != nil {
			conn.cancel(fmt.Errorf("from the engine: %w", err))
			return
		}
		conn.handle(message)
	}
}

func (conn *connection) handle(message envoy.Message) {
	switch m := message.(type) {
	case envoy.Init:
		if event := conn.responder.lastEvent(); event != nil {
			conn.send(event)
		}
		retry.Nudge(conn.ready)
	case envoy.Ping:
		conn.send(envoy.Pong(m))
		conn.dropUploads(uploadTimeout)
	case envoy.Commands:
		for _, c := range m {
			conn.obey(c)
		}
	case envoy.Recorded:
		if run := conn.unrecorded.Load(); run != nil && slices.Contains(m, *run) {
			conn.unrecorded.Store(nil)
		}
	case envoy.Request:
		conn.begin(m)
	case envoy.Chunk:
		conn.extend(m)
	case envoy.Abort:
		conn.dropUpload(m.ID)
	case envoy.Upgrade:
		conn.send(envoy.RefuseUpgrade(m.ID, "this Node takes HTTP requests only"))
	}
}

func (conn *connection) obey(c envoy.Command) {
	event, own := conn.responder.obey(c)
	conn.send(event)
	conn.send(envoy.Ack(c))
	if !own || c.Start {
		return
	}
	conn.unrecorded.Store(&c.Run)
	if c.Destroy {
		conn.cancel(errDestroyed)
	}
	retry.Nudge(conn.stopped)
}

// explainClose converts a read error on the socket to an error for the user. The engine's close reason has
// the form group.code#trace.
func (conn *connection) explainClose(err error) error {
	closed, ok := errors.AsType[websocket.CloseError](err)
	if !ok {
		return conn.session.unreachable(err)
	}
	name, _, _ := strings.Cut(conn.session.quote(closed.Reason), "#")
	if name == "ws.eviction" {
		return errEvicted
	}
	group, code, ok := strings.Cut(name, ".")
	if !ok {
		return errors.New("the engine closed the connection")
	}
	return conn.session.explain(&remoteError{Group: group, Code: code, Message: "the engine closed the connection"})
}

// drain refuses new requests, and waits a while for those being served.
func (conn *connection) drain() {
	conn.mu.Lock()
	conn.draining = true
	conn.mu.Unlock()
	ctx, cancel := context.WithTimeout(conn.ctx, drainTimeout)
	defer cancel()
	go func() {
		conn.serving.Wait()
		cancel()
	}()
	<-ctx.Done()
}

// close closes the socket and waits for the read loop to end. If the engine is unresponsive, the WebSocket
// library waits up to five seconds to write the close message, and five more for the answer.
func (conn *connection) close() {
	_ = conn.socket.Close(websocket.StatusNormalClosure, "")
	<-conn.done
}
