// Package link carries Handoffs between two directories over one stream, such as
// the stdin and stdout of ssh. A [Session] is one connection, and the same at
// both ends. Package courier keeps a link up, and its mail while it is down.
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
	// silenceLimit is how long an end may hear nothing before the link counts as dead.
	silenceLimit = 45 * time.Second
	// window is how many chunks may be on their way. It bounds what a small
	// Handoff finds ahead of it in the buffers of ssh and the network.
	window = 8
	// backlog is more frames than an end that keeps the rules can make us owe it.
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
	// farFormat is the latest [handoff.Format] that the far end reads.
	farFormat int

	// requests and large limit our unanswered requests with small and large documents.
	requests, large *semaphore.Weighted
	// chunks has a value for each chunk that we have sent and the far end has not read.
	chunks chan struct{}
	// partial holds the Handoffs whose documents are still coming. Only read uses it.
	partial map[uint32]*arrival
	workers sync.WaitGroup

	mu      sync.Mutex
	last    uint32 // the number of our latest request
	answers map[uint32]chan answer
	// busy counts the far end's requests that are being worked on, and held their bytes.
	busy, held int
	// storing has a channel for each Handoff that is being stored, by its id.
	storing map[string]chan struct{}
	drained bool // Wait lets no more work begin.
}

// begin runs handshake, and then serves stream until it fails or ctx ends. It
// closes stream then, or if it returns an error.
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
	go func() { // It is never waited for, since not every stream can interrupt a read.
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

// heard resets a watchdog at every read.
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

// write leaves it to the reader to end the Session, since what is still to be
// read may say why the stream broke.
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

// put queues a frame. It never blocks, so that both ends always go on reading.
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

// Wait returns why s ended, once it has, and has stored what it was storing.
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
	// ID tells the link that connects from another that is given the same name.
	ID string `json:"id"`
	// Format is the latest [handoff.Format] that this end reads.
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

// Open begins a Session as the end that connects. id is that of its [Settings].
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

// Accept begins a Session as the end that is connected to. admit is given the other
// end's id, and nothing is delivered until it has returned nil.
func Accept(ctx context.Context, stream io.ReadWriteCloser, end End, admit func(id string) error) (*Session, error) {
	var admitting sync.Mutex // so that admit does not outlast this call
	defer func() { admitting.Lock() }()
	return begin(ctx, stream, end, func(s *Session) error {
		var h hello
		err := s.receiveFirst(typeHello, &h)
		<-s.greeted // If the two differ, our greeting tells the other end how.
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
			_, _ = io.Copy(io.Discard, s.in) // It hangs up once it has read that.
			return err
		}
		s.put(frame{kind: typeWelcome, payload: encode(welcome{Format: handoff.Format})})
		return nil
	})
}
