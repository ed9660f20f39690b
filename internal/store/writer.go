package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// Defaults for [WriterOptions].
const (
	DefaultRetention  = 7 * 24 * time.Hour
	DefaultMaxPending = 1 << 30
)

// WriterOptions configure a Writer's limits and its retention.
type WriterOptions struct {
	// Retention is how long taken Handoffs stay readable. Zero keeps them all.
	Retention time.Duration
	// MaxPending is how many bytes may be pending. Zero means the default.
	MaxPending int64
	// Spare, if set, returns the segments that retention must keep. If Spare fails, the current sweep deletes
	// nothing.
	Spare func() ([]int, error)
	// Owned, if set, reports whether the Inbox belongs to a daemon. If so, that daemon's retention applies, and
	// this Writer deletes nothing.
	Owned  func() bool
	Logger hclog.Logger
}

// A Writer appends to an Inbox, and applies retention to it. It is safe for
// concurrent use, and several Writers may share an Inbox.
type Writer struct {
	in  *Inbox
	log hclog.Logger

	// mu guards the fields below it, and is never held across I/O. Only the holder of turn changes file and end,
	// so that goroutine may read them without mu.
	mu      sync.Mutex
	options WriterOptions
	queue   []*request
	file    *os.File // the Inbox file, or nil if there is none yet
	end     Pos      // how far the log is synced
	grown   chan struct{}

	// turn is a lock: it holds a token while a goroutine works on the files. It guards the fields below it.
	turn    chan struct{}
	info    fs.FileInfo // of file
	bound   bool        // whether the head on disk has the hash of file's first line
	history history
	pending int64 // an upper bound on the pending bytes, or -1 if unknown
	// unprinted is how many bytes were appended to file while pi-xfer's take was removing it. That take may not
	// have printed them.
	unprinted int64
	buf       []byte
	closed    bool
	identity  string // of the folder, when we last looked
	// subscriptions is nil until Subscribe, which only a daemon calls.
	subscriptions map[string]Subscription
	appended      bool // whether this Writer has stored anything

	sweeper sweeper
	tail    tailWatch
}

type request struct {
	record    *Record
	key       key
	duplicate bool
	err       error
	done      chan struct{}
}

// NewWriter opens the Inbox for appending.
func (in *Inbox) NewWriter(options WriterOptions) (*Writer, error) {
	w := &Writer{in: in, log: options.Logger, turn: make(chan struct{}, 1), grown: make(chan struct{}), pending: -1}
	w.tail.moved, w.sweeper.now, w.sweeper.grown = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{}, 1)
	if w.log == nil {
		w.log = hclog.NewNullLogger()
	}
	if err := w.locked(startPatience, func() error { return w.follow(false) }); err != nil {
		return nil, fmt.Errorf("open the Inbox: %w", err)
	}
	// The first append counts what is pending, under the lock. Counting now builds
	// any missing summaries while nobody waits. That append reports a failure.
	_, _ = w.view().pendingBytes()
	w.SetOptions(options)
	return w, nil
}

// SetOptions changes the Writer's limits.
func (w *Writer) SetOptions(options WriterOptions) {
	options.MaxPending = cmp.Or(options.MaxPending, DefaultMaxPending)
	w.mu.Lock()
	w.options = options
	w.mu.Unlock()
	w.sweeper.schedule(w, options.Retention)
}

// Append stores r. It sets r's version and sequence number, and its time if that is zero. When Append returns nil,
// r is on the disk, either newly written or because it duplicates a recent record. After an error, nothing was
// stored. If the Inbox is full, the error is a temporary [*handoff.Refusal]. If r alone is larger than MaxPending,
// the error is a permanent one.
//
// Concurrent calls share one sync: the goroutine that gets the lock commits every record that is queued.
func (w *Writer) Append(r *Record) (duplicate bool, err error) {
	if r.ReceivedAt.IsZero() {
		r.ReceivedAt = Now()
	}
	req := &request{record: r, key: keyOf(r), done: make(chan struct{})}
	w.mu.Lock()
	w.queue = append(w.queue, req)
	w.mu.Unlock()
	select {
	case <-req.done:
	case w.turn <- struct{}{}:
		w.commitQueue()
		<-w.turn
	}
	return req.duplicate, req.err
}

func (w *Writer) commitQueue() {
	w.mu.Lock()
	requests, limit := w.queue, w.options.MaxPending
	w.queue = nil
	w.mu.Unlock()
	if len(requests) == 0 {
		return
	}
	err := w.locked(patience, func() error { return w.commit(requests, limit) })
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		retry.Nudge(w.sweeper.now)
	}
	for _, req := range requests {
		if err != nil {
			req.duplicate, req.err = false, err
		}
		close(req.done)
	}
}

// These limit how long a Writer waits for the Inbox's lock. A reader holds that lock for only a sync or two,
// unless the reader is suspended at that moment. patience is short, because a sender must get its refusal within
// five seconds. startPatience is long, so that a slow disk does not prevent a start.
const (
	patience      = 3 * time.Second
	startPatience = 15 * time.Second
)

// locked runs work under the Inbox's lock. The caller must hold w.turn.
func (w *Writer) locked(limit time.Duration, work func() error) error {
	if w.closed {
		return fs.ErrClosed
	}
	lock, err := w.in.lock(func(dir string) (*durable.Lock, error) { return durable.LockDirWithin(dir, limit) })
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return work()
}

// withTurn acquires w.turn, and runs work under the Inbox's lock.
func (w *Writer) withTurn(work func() error) error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	return w.locked(patience, work)
}

// publish makes end visible to this process's readers.
func (w *Writer) publish(file *os.File, end Pos) {
	w.mu.Lock()
	old := w.file
	w.file, w.end = file, end
	close(w.grown)
	w.grown = make(chan struct{})
	w.mu.Unlock()
	if old != nil && old != file {
		old.Close()
	}
}

// view returns the log as far as w has synced it. The caller must not close the view, because w owns its file.
func (w *Writer) view() *view {
	w.mu.Lock()
	defer w.mu.Unlock()
	return &view{in: w.in, head: head{Segment: w.end.Segment}, file: w.file, size: w.end.Offset}
}

// Read returns the first line at or after pos, or nil if there is none yet. It is meant for handlers: it skips
// packed segments, and never waits for an append.
func (w *Writer) Read(pos Pos) (*Entry, error) {
	for {
		var found *Entry
		v := w.view()
		v.looseOnly = true
		err := v.walk(pos, func(l line) error {
			found = l.parse()
			return errStop
		})
		if !errors.Is(err, fs.ErrClosed) { // else the file was sealed under us
			return found, err
		}
	}
}

// Close stops retention and closes the Inbox file. It saves a checkpoint if that will speed up the next start.
func (w *Writer) Close() error {
	w.tail.close()
	w.sweeper.schedule(w, 0)
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	if w.closed {
		return nil
	}
	var err error
	if durable.Exists(w.in.folder) {
		err = w.locked(patience, func() error {
			defer os.Remove(w.in.folder) // succeeds only if nothing was ever stored
			if w.subscriptions == nil && !w.history.worthSaving() {
				return w.follow(false)
			}
			return w.checkpoint()
		})
	}
	w.closed = true
	w.publish(nil, w.end)
	return err
}
