package local

import (
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Holders notices when names start or stop running. It watches their socket files, which appear on a start
// and disappear on a clean stop. A killed holder changes no file, so Holders also keeps a connection open to
// each of our own holders, and notices when that closes.
type Holders struct {
	dir     registry.Dir
	sockets []string
	ended   chan struct{}

	mu    sync.Mutex
	conns map[string]*net.UnixConn
}

// WatchHolders returns a Holders that watches the given names. The caller must close it.
func WatchHolders(dir registry.Dir, names ...string) *Holders {
	h := &Holders{dir: dir, ended: make(chan struct{}, 1), conns: map[string]*net.UnixConn{}}
	for _, name := range names {
		h.sockets = append(h.sockets, strings.TrimSuffix(dir.Socket(name), "sock"))
	}
	return h
}

// Spec returns a [watch.Spec] that fires whenever the result of [Holders.Running] may have changed.
func (h *Holders) Spec() watch.Spec {
	return watch.Spec{Dirs: []string{string(h.dir)}, Also: h.ended, Match: func(path string) bool {
		return slices.ContainsFunc(h.sockets, func(stem string) bool { return path == stem+"sock" || path == stem+"json" })
	}}
}

// Running reports whether name has a holder. If it cannot tell, it returns true.
func (h *Holders) Running(name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, err := os.Lstat(h.dir.Socket(name)); err == nil && h.conns[name] != nil {
		return true
	}
	conn, err := h.dir.Dial(name, 0)
	if err != nil {
		return !registry.IsDead(err)
	}
	if h.conns[name] != nil || !h.dir.Metadata(name).Can(registry.CanReplyTo) { // an open connection delays pi's exit
		conn.Close()
		return true
	}
	// Without TypeWatch the holder closes an idle connection every 30 seconds, which wakes both processes.
	line, _ := wire.Encode(wire.Frame{Type: wire.TypeWatch}) // cannot fail
	_, _ = conn.Write(line)                                  // awaitEnd sees a failure
	h.conns[name] = conn
	go h.awaitEnd(name, conn)
	return true
}

func (h *Holders) awaitEnd(name string, conn *net.UnixConn) {
	if refusal, _ := io.Copy(io.Discard, conn); refusal > 0 { // the holder has too many connections
		time.Sleep(time.Second)
	}
	conn.Close()
	h.mu.Lock()
	delete(h.conns, name)
	h.mu.Unlock()
	retry.Nudge(h.ended)
}

// Close closes h's connections.
func (h *Holders) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.conns {
		conn.Close()
	}
}
