// Package link carries Handoffs between two directories, usually on different machines, over one byte stream
// such as the stdin and stdout of ssh.
//
// Start with [Session], which is one connection. [Connect] or [Open] creates it at the end that connects, and
// [Accept] at the other end. After the handshake both ends work the same way, and each sends with a
// [Transport]. Reconnecting, and sending the mail that was held while the link was down, is the job of
// package courier.
//
// docs/internals/link-protocol.md describes the stream.
package link

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const (
	pingEvery = 15 * time.Second
	// silenceLimit is how long an end may receive nothing before it treats the link as dead.
	silenceLimit = 45 * time.Second
	// window is the most chunks that may be in flight. It limits how much data can be queued ahead of a small
	// Handoff in the buffers of ssh and the network.
	window = 8
	// backlog is the size of the queue of outgoing frames. A far end that follows the protocol cannot fill
	// it.
	backlog = 4 * maxBusy
)

var (
	// ErrSilent is wrapped by the error of a link whose far end has stopped answering.
	ErrSilent = fmt.Errorf("the far end has said nothing for %v", silenceLimit)
	errHungUp = errors.New("the far end hung up")
)

// A Session is an open link.
type Session struct {
	end    End
	stream io.ReadWriteCloser
	in     *bufio.Reader
	out    chan frame
	// greeted is closed once our greeting has been written, or cannot be.
	greeted chan struct{}
	life    context.Context
	fail    context.CancelCauseFunc
	// farFormat is the newest [handoff.Format] that the far end can read.
	farFormat int

	// requests limits our unanswered requests that have small documents, and large limits the others.
	requests, large *semaphore.Weighted
	// chunks has a value for each chunk that we have sent and the far end has not read.
	chunks chan struct{}
	// partial holds the Handoffs whose documents are still arriving. Only the goroutine that runs read uses
	// it.
	partial map[uint32]*arrival
	workers sync.WaitGroup

	mu      sync.Mutex
	last    uint32 // the number of our latest request
	answers map[uint32]chan answer
	// busy counts the far end's requests that are in progress. held is the total size of their large
	// documents.
	busy, held int
	// storing has a channel for each Handoff that is being stored, by its id.
	storing map[string]chan struct{}
	drained bool // set by Wait, after which no new work starts
}

// begin runs handshake, and then serves stream in the background until the stream fails or ctx ends. The
// stream is closed when the Session ends, and also if begin returns an error.
func begin(ctx context.Context, stream io.ReadWriteCloser, end End, handshake func(*Session) error) (*Session, error) {
	s := &Session{
		end: end, stream: stream, out: make(chan frame, backlog), greeted: make(chan struct{}),
		requests: semaphore.NewWeighted(maxRequests), large: semaphore.NewWeighted(maxLarge), chunks: make(chan struct{}, window),
		partial: map[uint32]*arrival{}, answers: map[uint32]chan answer{}, storing: map[string]chan struct{}{},
	}
	s.life, s.fail = context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(silenceLimit, func() { s.fail(ErrSilent) })
	s.in = bufio.NewReaderSize(heard{stream, watchdog}, 2*chunkSize)
	context.AfterFunc(s.life, func() {
		watchdog.Stop()
		stream.Close()
	})
	shaken := make(chan struct{})
	go s.write()
	go func() { // Nothing waits for this goroutine, since closing a stream does not always interrupt a read.
		err := handshake(s)
		if err == nil {
			close(shaken)
			go s.ping()
			err = s.read()
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errHungUp
		}
		s.fail(err)
	}()
	select {
	case <-shaken:
		return s, nil
	case <-s.life.Done():
		return nil, context.Cause(s.life)
	}
}

// heard is a Reader that resets a watchdog timer whenever it reads data.
type heard struct {
	io.Reader
	watchdog *time.Timer
}

func (h heard) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	if n > 0 {
		h.watchdog.Reset(silenceLimit)
	}
	return n, err
}

// write writes the greeting and then the queued frames. A write error does not end the Session. That is left
// to the reader, because the unread input may explain why the stream broke.
func (s *Session) write() {
	_, err := fmt.Fprintf(s.stream, "%s%d\n", greetingWord, version)
	close(s.greeted)
	for {
		select {
		case f := <-s.out:
			if err == nil {
				_, err = s.stream.Write(f.encode())
			}
		case <-s.life.Done():
			return
		}
	}
}

func (s *Session) ping() {
	for ticks := time.Tick(pingEvery); ; {
		select {
		case <-ticks:
			s.put(frame{kind: typePing})
		case <-s.life.Done():
			return
		}
	}
}

// put queues a frame for writing. It never blocks, so that both ends always keep reading. If the queue is
// full, it ends the Session.
func (s *Session) put(f frame) {
	select {
	case s.out <- f:
	default:
		s.fail(errors.New("the far end does not read what it is sent"))
	}
}

func (s *Session) read() error {
	for {
		f, err := readFrame(s.in)
		if err != nil {
			return err
		}
		switch f.kind { // A later release may add types.
		case typeOpen:
			err = s.opened(f)
		case typeChunk:
			err = s.continued(f)
		case typeAbandon:
			s.abandoned(f.number)
		case typeNames:
			s.askedForNames(f.number)
		case typeCredit:
			s.credited()
		case typeAnswer:
			err = s.answered(f)
		}
		if err != nil {
			return err
		}
	}
}

// Wait blocks until s has ended and the Handoffs that it was storing are finished. It returns why s ended.
func (s *Session) Wait() error {
	<-s.life.Done()
	s.mu.Lock()
	s.drained = true
	s.mu.Unlock()
	s.workers.Wait()
	return context.Cause(s.life)
}

// Close ends s.
func (s *Session) Close() { s.fail(errors.New("the link was closed")) }

// A hello is the payload of typeHello.
type hello struct {
	// ID distinguishes the connecting link from another link that uses the same name.
	ID string `json:"id"`
	// Format is the newest [handoff.Format] that this end can read.
	Format int `json:"format"`
}

// A welcome is the payload of typeWelcome.
type welcome struct {
	Refusal string `json:"refusal,omitempty"`
	Format  int    `json:"format"`
}

func encode(v any) []byte {
	line, _ := wire.Encode(v) // cannot fail: it holds only strings, numbers and booleans
	return line
}

func decode(payload []byte, v any) error {
	if json.Unmarshal(payload, v) != nil {
		return errors.New("the far end sent a frame that makes no sense")
	}
	return nil
}

func (s *Session) receiveFirst(kind byte, v any) error {
	if err := readGreeting(s.in); err != nil {
		return err
	}
	f, err := readFrame(s.in)
	if err == nil && f.kind != kind {
		return &Fault{Lasting: true, Text: "the far end greets like a link, but is not its other end; the command must run: xfer link serve --peer NAME"}
	}
	if err != nil {
		return err
	}
	return decode(f.payload, v)
}

// Open starts a Session as the end that connects, and returns after the handshake. id is the link's
// [Settings].ID. The stream is closed when the Session ends, or if Open fails.
func Open(ctx context.Context, stream io.ReadWriteCloser, end End, id string) (*Session, error) {
	return begin(ctx, stream, end, func(s *Session) error {
		s.put(frame{kind: typeHello, payload: encode(hello{ID: id, Format: handoff.Format})})
		var w welcome
		if err := s.receiveFirst(typeWelcome, &w); err != nil || w.Refusal == "" {
			s.farFormat = w.Format
			return err
		}
		return &Fault{Text: "the far end refuses: " + inert.Short(w.Refusal, maxText)}
	})
}

// Accept starts a Session as the end that is connected to, and returns after the handshake. It calls admit
// with the other end's id, and delivers nothing until admit has returned nil. An error from admit is sent to
// the other end as a refusal.
func Accept(ctx context.Context, stream io.ReadWriteCloser, end End, admit func(id string) error) (*Session, error) {
	var admitting sync.Mutex // keeps admit from running after Accept has returned
	defer func() { admitting.Lock() }()
	return begin(ctx, stream, end, func(s *Session) error {
		var h hello
		err := s.receiveFirst(typeHello, &h)
		<-s.greeted // If the versions differ, the other end needs our greeting to explain the failure.
		if errors.Is(err, io.EOF) {
			return errors.New("link serve got no input; docker exec and kubectl exec need -i")
		} else if err != nil {
			return err
		}
		if !admitting.TryLock() {
			return errHungUp
		}
		s.end.ID, s.farFormat, err = h.ID, h.Format, admit(h.ID)
		admitting.Unlock()
		if err != nil {
			s.put(frame{kind: typeWelcome, payload: encode(welcome{Refusal: err.Error()})})
			_, _ = io.Copy(io.Discard, s.in) // The other end hangs up once it has read the refusal.
			return err
		}
		s.put(frame{kind: typeWelcome, payload: encode(welcome{Format: handoff.Format})})
		return nil
	})
}
