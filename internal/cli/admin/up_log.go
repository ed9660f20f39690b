package admin

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
)

const (
	defaultLogLevel = "info"
	// outputPatience is the longest that the daemon waits for a write to its output to finish.
	outputPatience = 250 * time.Millisecond
	// logBacklog is how many bytes of log lines can be queued while the output is blocked.
	logBacklog = 64 << 10
)

type logFlags struct {
	level  string
	asJSON bool
	queue  *logQueue // the queue of the logger that was created last
}

func (f *logFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.level, "log-level", defaultLogLevel, "the least `LEVEL` to log: trace, debug, info, warn, error or off")
	cmd.Flags().BoolVar(&f.asJSON, "log-json", false, "log JSON, one object a line")
}

// logger returns a logger that writes to out through a [logQueue], so it drops lines if out stays blocked. It returns
// an error if --log-level is invalid.
func (f *logFlags) logger(out io.Writer) (hclog.Logger, error) {
	level := hclog.LevelFromString(f.level)
	if level == hclog.NoLevel {
		return nil, fmt.Errorf("--log-level must be trace, debug, info, warn, error or off, not %q", f.level)
	}
	direct := hclog.New(&hclog.LoggerOptions{JSONFormat: f.asJSON, Output: out})
	f.queue = &logQueue{out: out, onDropped: func(lines int) {
		direct.Warn("dropped log lines, because the log was not being read", "lines", lines)
	}}
	return hclog.New(&hclog.LoggerOptions{Level: level, JSONFormat: f.asJSON, Output: f.queue}), nil
}

// A logQueue is a writer that keeps a blocked log, such as a full pipe or a paused terminal, from stalling the
// goroutines that write to it. While out keeps up, Write returns after its line has been written. Once out falls
// behind, lines are queued. When the queue holds logBacklog bytes, further lines are dropped and counted.
type logQueue struct {
	out       io.Writer
	onDropped func(lines int) // called when out has caught up

	mu            sync.Mutex
	lines         [][]byte
	size, dropped int
	drained       chan struct{} // nil unless drain is running
}

func (q *logQueue) Write(line []byte) (int, error) {
	if q.add(line) {
		q.flush()
	}
	return len(line), nil
}

// add queues or drops line, and reports whether out had kept up until now.
func (q *logQueue) add(line []byte) (keptUp bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size >= logBacklog {
		q.dropped++
		return false
	}
	q.lines, q.size = append(q.lines, bytes.Clone(line)), q.size+len(line)
	if keptUp = q.drained == nil; keptUp {
		q.drained = make(chan struct{})
		go q.drain()
	}
	return keptUp
}

// flush waits until the queued lines have been written, but for no longer than outputPatience.
func (q *logQueue) flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained != nil {
		awaitOutput(drained)
	}
}

func (q *logQueue) drain() {
	for {
		q.mu.Lock()
		lines, dropped := q.lines, q.dropped
		q.lines, q.size, q.dropped = nil, 0, 0
		if len(lines) == 0 {
			close(q.drained)
			q.drained = nil
			q.mu.Unlock()
			return
		}
		q.mu.Unlock()
		for _, line := range lines {
			_, _ = q.out.Write(line) // There is nowhere to report an error.
		}
		if dropped > 0 {
			q.onDropped(dropped)
		}
	}
}

func awaitOutput(written <-chan struct{}) {
	select {
	case <-written:
	case <-time.After(outputPatience):
	}
}
