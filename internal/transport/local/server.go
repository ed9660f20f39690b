package local

import (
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
	// watchTime is how long one may stay silent that only waits for our end.
	watchTime = 365 * 24 * time.Hour
)

// ErrStopping is the refusal of a holder that is giving up its name.
var ErrStopping = &handoff.Refusal{Reason: "the daemon is stopping", Temporary: true}

// overloaded is the refusal for a shortage of our own, which is no fault of the
// sender's and must leave no trace in what is stored.
func overloaded(err error) *handoff.Refusal {
	return &handoff.Refusal{Reason: "the daemon is overloaded: " + err.Error(), Temporary: true}
}

// connectionLimit leaves descriptors for the Inbox and the handlers. A connection
// takes one, one for its process, and now and then one for a file.
func connectionLimit() int {
	const reserved, each, fewest = 32, 3, 4
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil || files.Cur >= reserved+each*maxConnections {
		return maxConnections
	}
	return max(fewest, (int(files.Cur)-reserved)/each)
}

// A Handler answers one frame. An Answer with no Type is not sent, and a
// [*handoff.Refusal] ends the connection.
type Handler func(*identity.Peer, *wire.Frame) (wire.Answer, error)

// A Server answers the connections to a claimed name.
type Server struct {
	claim   *registry.Claim
	handle  Handler
	log     hclog.Logger
	frames  *wire.FramePool
	closing chan struct{}
	serving sync.WaitGroup
	slots   chan struct{} // has a value for each open connection
	// jammed says that no slot came free within roomTime, and none has since.
	// Only accept uses it.
	jammed bool

	mu    sync.Mutex
	conns map[*net.UnixConn]struct{}
}

// NewServer returns a Server, which the caller closes.
func NewServer(claim *registry.Claim, handle Handler, log hclog.Logger) *Server {
	return &Server{
		claim: claim, handle: handle, log: log, frames: wire.NewFramePool(),
		closing: make(chan struct{}), slots: make(chan struct{}, connectionLimit()), conns: map[*net.UnixConn]struct{}{},
	}
}

// Start begins to serve.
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
		if refusal := s.track(conn); refusal != nil {
			s.answer(conn, wire.Refuse("", refusal))
			conn.Close()
			continue
		}
		peer := identity.PeerOf(conn)
		s.serving.Go(func() {
			defer s.forget(conn)
			defer peer.Close()
			s.serve(conn, peer)
		})
	}
}

func (s *Server) track(conn *net.UnixConn) *handoff.Refusal {
	s.jammed = !s.takeSlot()
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.closing:
		return ErrStopping
	default:
	}
	if s.jammed {
		return &handoff.Refusal{Reason: "the daemon has too many open connections", Temporary: true}
	}
	s.conns[conn] = struct{}{}
	return nil
}

// takeSlot waits for room, while later senders wait in the socket's backlog.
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

func (s *Server) forget(conn *net.UnixConn) {
	s.mu.Lock()
	delete(s.conns, conn)
	s.mu.Unlock()
	conn.Close()
	<-s.slots
}

// serve answers a connection's frames in order, until one is refused.
func (s *Server) serve(conn *net.UnixConn, peer *identity.Peer) {
	frames := s.frames.Reader(conn)
	defer frames.Close()
	for patience := frameTime; ; {
		frame, err := frames.Next(time.Now().Add(patience), s.closing)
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

// answer reports whether there is any point in reading on. A sender that has
// hung up may have left more frames behind; one that does not read is stuck.
func (s *Server) answer(conn *net.UnixConn, answer wire.Answer) bool {
	line, err := wire.Encode(&answer)
	if err != nil || conn.SetWriteDeadline(time.Now().Add(frameTime)) != nil {
		return false
	}
	_, err = conn.Write(line)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// Close answers the frames that have been read, and drops every connection.
func (s *Server) Close() {
	s.claim.StopAccepting()
	s.mu.Lock()
	close(s.closing)
	s.each(func(conn *net.UnixConn) { _ = conn.CloseRead() })
	s.mu.Unlock()
	force := time.AfterFunc(2*time.Second, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.each(func(conn *net.UnixConn) { conn.Close() })
	})
	defer force.Stop()
	s.serving.Wait()
}

func (s *Server) each(do func(*net.UnixConn)) {
	for conn := range s.conns {
		do(conn)
	}
}
