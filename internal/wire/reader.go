package wire

import (
	"bufio"
	"errors"
	"net"
	"os"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

const (
	// A connection may buffer more than smallFrame bytes of a frame only while it holds one of largeFrames
	// slots. That bounds the memory that slow senders can tie up, and small frames never have to wait for
	// them.
	smallFrame  = 64 << 10
	largeFrames = 32
)

// A FramePool limits how many of a holder's connections read a large frame at once.
type FramePool struct {
	large chan struct{}
}

// NewFramePool returns an empty pool.
func NewFramePool() *FramePool {
	return &FramePool{large: make(chan struct{}, largeFrames)}
}

// A FrameReader reads the frames of one connection.
type FrameReader struct {
	pool  *FramePool
	conn  net.Conn
	buf   *bufio.Reader
	large bool
}

// Reader returns a FrameReader for conn, which the caller closes.
func (p *FramePool) Reader(conn net.Conn) *FrameReader {
	return &FrameReader{pool: p, conn: conn, buf: bufio.NewReader(conn)}
}

// Next returns the next frame, parsed by [ParseFrame], or a [*handoff.Refusal] if the frame is too large. A
// last line with no newline is dropped. Next fails at the deadline, or if cancel is closed while it waits for
// a slot in the pool.
func (r *FrameReader) Next(deadline time.Time, cancel <-chan struct{}) (Frame, error) {
	r.release()
	if err := r.conn.SetReadDeadline(deadline); err != nil {
		return Frame{}, err
	}
	var line []byte
	for {
		chunk, err := r.buf.ReadSlice('\n')
		if err == nil && line == nil {
			return ParseFrame(chunk)
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return Frame{}, err
		}
		size := len(line) + len(chunk)
		if size > MaxFrame || size == MaxFrame && err != nil {
			return Frame{}, handoff.Refusef("the frame is too large: the limit is %d bytes", MaxFrame)
		}
		if size > smallFrame && !r.large {
			select {
			case r.pool.large <- struct{}{}:
				r.large = true
			case <-time.After(time.Until(deadline)):
				return Frame{}, os.ErrDeadlineExceeded
			case <-cancel:
				return Frame{}, net.ErrClosed
			}
		}
		if line = append(line, chunk...); err == nil {
			return ParseFrame(line)
		}
	}
}

func (r *FrameReader) release() {
	if r.large {
		<-r.pool.large
		r.large = false
	}
}

// Close releases r's slot in the pool, if it has one. It does not close the connection.
func (r *FrameReader) Close() { r.release() }
