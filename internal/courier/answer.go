package courier

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	// wholeAttempt is a timeout that is longer than any attempt to connect.
	wholeAttempt = time.Minute
	// namesTime is how long we wait for the far end to list its names.
	namesTime = 2 * time.Second
)

// serve answers the requests of local commands until listener is closed.
func (h *holder) serve(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as running out of descriptors
			time.Sleep(100 * time.Millisecond)
			continue
		}
		h.tasks.Go(func() { h.serveOne(conn) })
	}
}

func (h *holder) serveOne(conn *net.UnixConn) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(slack)) // These fail only once conn is closed.
	defer context.AfterFunc(h.life, func() { _ = conn.SetDeadline(time.Now().Add(time.Second)) })()
	var r request
	if json.NewDecoder(io.LimitReader(conn, wire.MaxFrame)).Decode(&r) != nil { // A daemon connects only to identify us.
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	if r.Op != opAttend {
		_ = wire.Write(conn, h.answer(r)) // Some callers hang up without reading the answer.
		return
	}
	present, left := context.WithCancel(h.life)
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		left()
	}()
	h.wake(r.Agent)
	h.attend(present, conn)
}

// answer carries out the request r, and returns the response.
func (h *holder) answer(r request) (answer response) {
	var wait time.Duration
	switch r.Op {
	case opWake:
		h.wake(r.Agent)
		h.outbox.Retry()
	case opRedial:
		h.redial()
		wait = wholeAttempt
	case opConnect:
		h.connectOnce(r.Agent)
		wait = wholeAttempt
	case opNames:
		var err error
		if answer.Names, err = h.farNames(); err != nil {
			answer.Error = err.Error()
		}
	case opStop:
		h.stop(errStopped)
	case opYield:
		h.yield(r.ID)
	}
	answer.Status, _ = h.settled(wait)
	return answer
}

// connectOnce starts an attempt to connect, unless one has failed just now.
func (h *holder) connectOnce(agent string) {
	h.mu.Lock()
	fresh := time.Since(h.failedAt) < time.Second
	h.mu.Unlock()
	if !fresh {
		h.wake(agent)
	}
}

// redial closes the current connection, if there is one, and triggers a new attempt to connect.
func (h *holder) redial() {
	for _, session := h.settled(wholeAttempt); session != nil && h.life.Err() == nil; {
		_, current, changed := h.current()
		session.Close()
		if current != session {
			break
		}
		<-changed
	}
	h.wake("")
}

// yield stops the holder so that another process with the same link id can replace it. Only two kinds of
// holder yield: one in the background, and one that still serves an earlier connection from the same far end.
func (h *holder) yield(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if id == h.id && (h.status.Background || !h.status.Connects()) {
		h.stop(context.Canceled)
	}
}

// attend writes the link's status to conn, and again at each change, until present ends.
func (h *holder) attend(present context.Context, conn *net.UnixConn) {
	for {
		status, _, changed := h.current()
		ended := context.Cause(h.life)
		if errors.Is(ended, errStopped) {
			_ = wire.Write(conn, response{Status: status, Stopped: true})
		}
		if ended != nil || present.Err() != nil || wire.Write(conn, response{Status: status}) != nil {
			return
		}
		select {
		case <-changed:
		case <-present.Done():
		}
	}
}

// farNames asks the far end for its names, and saves them for when the link is down.
func (h *holder) farNames() ([]link.Name, error) {
	_, session, _ := h.current()
	if session == nil {
		return nil, errors.New("the link is down")
	}
	ctx, cancel := context.WithTimeout(h.life, namesTime)
	defer cancel()
	names, err := session.Names(ctx)
	if err != nil {
		return nil, err
	}
	path := h.Dir.Link(h.Name, namesFile)
	data, _ := wire.Encode(names) // cannot fail: they were JSON
	if before, _ := os.ReadFile(path); !bytes.Equal(before, data) {
		_ = durable.Replace(path, data, 0o600) // The file is only a cache.
	}
	return names, nil
}
