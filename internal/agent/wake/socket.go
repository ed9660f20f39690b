package wake

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"

	"github.com/coder/websocket"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
)

// maxMessage is the size limit, in bytes, of one message from a host.
const maxMessage = 16 << 20

type socket struct{ conn *websocket.Conn }

// dial opens a WebSocket on the Unix socket at path. It fails unless the listener is the process host, because
// another process of the same program would have different agents.
func dial(ctx context.Context, path string, host identity.Process) (hosts.Socket, error) {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
		if err != nil {
			return nil, err
		}
		peer := identity.PeerOf(conn.(*net.UnixConn))
		defer peer.Close()
		if !peer.Is(host) {
			conn.Close()
			return nil, errors.New("another process listens there")
		}
		return conn, nil
	}}
	defer transport.CloseIdleConnections()
	conn, _, err := websocket.Dial(ctx, "ws://localhost/", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}}) //nolint:bodyclose // Dial does
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxMessage)
	return socket{conn}, nil
}

func (s socket) Send(ctx context.Context, message json.RawMessage) error {
	return s.conn.Write(ctx, websocket.MessageText, message)
}

func (s socket) Receive(ctx context.Context) (json.RawMessage, error) {
	_, message, err := s.conn.Read(ctx)
	return message, err
}

func (s socket) Close() { _ = s.conn.Close(websocket.StatusNormalClosure, "") }
