package local

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	maxConnections = 1024
	// roomTime is how long a connection past the limit waits for another to end.
	roomTime = time.Second
	// frameTime is how long a connection may take to send a whole frame, or to
	// read its answer.
	frameTime = 30 * time.Second
	// closeTime is how long a connection has to read its last answers when the Server closes.
	closeTime = 2 * time.Second
	// watchTime replaces frameTime for a connection that has sent TypeWatch, and only waits for this holder
	// to exit.
	watchTime = 365 * 24 * time.Hour
)

// ErrStopping is the temporary refusal from a holder that is releasing its name.
var ErrStopping = &handoff.Refusal{Reason: "the daemon is stopping", Temporary: true}

// overloaded returns the temporary refusal for when this process is short of resources. That is not the
// sender's fault, so we refuse the Handoff rather than store it with a worse label or without its document.
func overloaded(err error) *handoff.Refusal {
	return &handoff.Refusal{Reason: "the daemon is overloaded: " + err.Error(), Temporary: true}
}

// connectionLimit returns how many connections may be open while leaving file descriptors for the Inbox and
// the handlers. A connection needs up to three: its socket, one for the sending process, and sometimes one
// for a file.
func connectionLimit() int {
	const reserved, each, fewest = 32, 3, 4
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil || files.Cur >= reserved+each*maxConnections {
		return maxConnections
	}
	return max(fewest, (int(files.Cur)-reserved)/each)
}

// A Handler answers one frame. An Answer with no Type is not sent. Any error closes the connection, and a
// [*handoff.Refusal] is sent to the peer first.
type Handler func(*identity.Peer, *wire.Frame) (wire.Answer, error)

// A Server answers the connections to a claimed name.
type Server struct {
	claim  *registry.Claim
	handle Handler
	log    hclog.Logger
	frames *wire.FramePool
	// closing is cancelled when Close is called.
	closing context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
	slots   chan struct{} // has a value for each open connection
	// jammed is true if no slot became free within roomTime, and none has since. Only the goroutine that runs
	// accept uses it.
	jammed bool
}

// NewServer returns a Server, which the caller closes.
func NewServer(claim *registry.Claim, handle Handler, log hclog.Logger) *Server {
	s := &Server{claim: claim, handle: handle, log: log, frames: wire.NewFramePool(), slots: make(chan struct{}, connectionLimit())}
	s.closing, s.stop = context.WithCancel(context.Background())
	return s
}

// Start starts accepting connections in the background.
func (s *Server) Start() { s.serving.Go(s.accept) }

func (s *Server) accept() {
	for {
		conn, err := s.claim.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as running out of descriptors
			s.log.Error("could not accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if refusal := s.admit(); refusal != nil {
			s.answer(conn, wire.Refuse("", refusal))
			conn.Close()
			continue
		}
		peer := identity.PeerOf(conn)
		s.serving.Go(func() {
			s.serve(conn, peer)
			peer.Close()
			conn.Close()
			<-s.slots
		})
	}
}

// admit takes a slot for a new connection, or returns why the connection is refused.
func (s *Server) admit() *handoff.Refusal {
	s.jammed = !s.takeSlot()
	switch {
	case s.closing.Err() != nil:
		return ErrStopping
	case s.jammed:
		return &handoff.Refusal{Reason: "the daemon has too many open connections", Temporary: true}
	}
	return nil
}

// takeSlot takes a connection slot, and reports whether it got one. It waits up to roomTime unless the Server
// is jammed. Meanwhile later senders wait in the socket's backlog.
func (s *Server) takeSlot() bool {
	select {
	case s.slots <- struct{}{}:
		return true
	default:
	}
	if s.jammed {
		return false
	}
	select {
	case s.slots <- struct{}{}:
		return true
	case <-time.After(roomTime):
		return false
	}
}

// serve answers a connection's frames in order, until one is refused.
func (s *Server) serve(conn *net.UnixConn, peer *identity.Peer) {
	defer context.AfterFunc(s.closing, func() {
		_ = conn.CloseRead()
		time.AfterFunc(closeTime, func() { conn.Close() })
	})()
	frames := s.frames.Reader(conn)
	defer frames.Close()
	for patience := frameTime; ; {
		frame, err := frames.Next(time.Now().Add(patience), s.closing.Done())
		if patience = frameTime; err == nil && frame.Type == wire.TypeWatch && !peer.Relays() {
			patience = watchTime
			continue
		}
		var answer wire.Answer
		if err == nil {
			answer, err = s.handleFrom(peer, &frame)
		}
		var refusal *handoff.Refusal
		switch {
		case errors.As(err, &refusal):
			if frame.Type == wire.TypeNotify || frame.Type == "" {
				transport.LogRefusal(s.log, frame.ID, refusal)
			}
			s.answer(conn, wire.Refuse(frame.ID, refusal))
			return
		case errors.Is(err, wire.ErrNotJSON):
			s.log.Warn("dropped a connection that sent something other than JSON")
			return
		case err != nil:
			return
		case answer.Type != "" && !s.answer(conn, answer):
			return
		}
	}
}

func (s *Server) handleFrom(peer *identity.Peer, frame *wire.Frame) (wire.Answer, error) {
	if err := peer.Shortage(); err != nil {
		return wire.Answer{}, overloaded(err)
	}
	return s.handle(peer, frame)
}

// answer writes an answer, and reports whether the caller should keep reading from conn. It returns true if
// the sender has hung up, because more frames may be buffered. It returns false if the write times out,
// because the sender is then stuck.
func (s *Server) answer(conn *net.UnixConn, answer wire.Answer) bool {
	line, err := wire.Encode(&answer)
	if err != nil || conn.SetWriteDeadline(time.Now().Add(frameTime)) != nil {
		return false
	}
	_, err = conn.Write(line)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// Close stops accepting connections, answers the frames that have been read, and closes every connection. It
// returns when that is done.
func (s *Server) Close() {
	s.claim.StopAccepting()
	s.stop()
	s.serving.Wait()
}
