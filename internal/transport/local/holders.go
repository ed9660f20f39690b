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

// Holders tells a waiter when names start or stop running. A start makes a socket
// and a stop removes it, but a kill changes no file, so it also keeps a
// connection to each of our own holders.
type Holders struct {
	dir     registry.Dir
	sockets []string
	ended   chan struct{}

	mu    sync.Mutex
	conns map[string]*net.UnixConn
}

// WatchHolders returns the Holders of names, which the caller closes.
func WatchHolders(dir registry.Dir, names ...string) *Holders {
	h := &Holders{dir: dir, ended: make(chan struct{}, 1), conns: map[string]*net.UnixConn{}}
	for _, name := range names {
		h.sockets = append(h.sockets, strings.TrimSuffix(dir.Socket(name), "sock"))
	}
	return h
}

// Spec describes the changes after which Running may say something else.
func (h *Holders) Spec() watch.Spec {
	return watch.Spec{Dirs: []string{string(h.dir)}, Also: h.ended, Match: func(path string) bool {
		return slices.ContainsFunc(h.sockets, func(stem string) bool { return path == stem+"sock" || path == stem+"json" })
	}}
}

// Running reports whether name is held, or may be.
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
	if h.conns[name] != nil || !h.dir.Metadata(name).Can(registry.CanReplyTo) { // pi would wait for us as it stops
		conn.Close()
		return true
	}
	// Without this the holder hangs up twice a minute, which wakes both sides.
	line, _ := wire.Encode(wire.Frame{Type: wire.TypeWatch}) // cannot fail
	_, _ = conn.Write(line)                                  // awaitEnd sees a failure
	h.conns[name] = conn
	go h.awaitEnd(name, conn)
	return true
}

func (h *Holders) awaitEnd(name string, conn *net.UnixConn) {
	if refusal, _ := io.Copy(io.Discard, conn); refusal > 0 { // it has no room for us
		time.Sleep(time.Second)
	}
	conn.Close()
	h.mu.Lock()
	delete(h.conns, name)
	h.mu.Unlock()
	retry.Nudge(h.ended)
}

// Close releases h.
func (h *Holders) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, conn := range h.conns {
		conn.Close()
	}
}
