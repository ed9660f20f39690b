package agent

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

const (
	// reportPause is the interval at which the agent's activity is reported to the daemon.
	reportPause = 200 * time.Millisecond
	// maxUnreported is how many bytes may be queued for the next report. Beyond that, the oldest remarks
	// are dropped.
	maxUnreported = 1 << 20
	maxRemark     = 32 << 10
)

// A live reports the agent's text and tool calls to the daemon, as the task's transcript and progress
// notes. It queues them, so that the goroutine that reads the agent's output never waits for the daemon.
type live struct {
	mu      sync.Mutex
	remarks []remark
	size    int
	// line is text that has not been queued yet. Text is normally reported in whole lines, so that a
	// secret is not split and can be masked.
	line []byte
	// note is the latest progress note. active is true if the agent has sent anything since the last
	// report.
	note   string
	active bool
}

type remark struct {
	kind sdk.RemarkKind
	text string
}

func (l *live) touch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active = true
}

func (l *live) say(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.line = append(l.line, text...)
	if len(l.line) > maxRemark {
		l.flush(len(l.line))
	}
}

// progress sets the task's note. If isTool is true, the text also goes into the transcript.
func (l *live) progress(text string, isTool bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.note = text; isTool {
		l.flush(len(l.line))
		l.add(remark{sdk.UsedTool, text[:min(len(text), maxRemark)]})
	}
}

// endLine makes the text that follows start a new line.
func (l *live) endLine() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush(len(l.line))
}

// flush moves the first size bytes of l.line into the queue of remarks. The caller holds l.mu.
func (l *live) flush(size int) {
	for text := l.line[:size]; len(text) > 0; {
		end := min(len(text), maxRemark)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		l.add(remark{sdk.Said, string(text[:end])})
		text = text[end:]
	}
	l.line = slices.Delete(l.line, 0, size)
}

func (l *live) add(r remark) {
	for l.remarks, l.size = append(l.remarks, r), l.size+len(r.text); l.size > maxUnreported; {
		l.remarks, l.size = l.remarks[1:], l.size-len(l.remarks[0].text)
	}
}

// start begins reporting in the background. stop reports whatever is still queued, and waits for that to
// finish.
func (l *live) start(ctx context.Context) (stop func()) {
	stopped, end := context.WithCancel(context.Background())
	var reporting sync.WaitGroup
	reporting.Go(func() {
		const patience = 5 // After this many quiet intervals, report the complete words of an unfinished line.
		for quiet := 0; retry.Sleep(stopped, reportPause); quiet++ {
			ends := "\n"
			if quiet >= patience {
				ends = " \n"
			}
			if l.report(ctx, ends) {
				quiet = 0
			}
		}
		l.endLine()
		l.report(ctx, "")
	})
	return func() {
		end()
		reporting.Wait()
	}
}

// report sends the daemon the queued remarks and note. It includes l.line up to the last character that
// is in ends. It returns true if the agent has been active since the previous report.
func (l *live) report(ctx context.Context, ends string) (active bool) {
	l.mu.Lock()
	l.flush(bytes.LastIndexAny(l.line, ends) + 1)
	remarks, note, active := l.remarks, l.note, l.active
	l.remarks, l.size, l.note, l.active = nil, 0, "", false
	l.mu.Unlock()

	if active && remarks == nil {
		sdk.Transcribe(ctx, sdk.Said, "")
	}
	for _, r := range remarks {
		sdk.Transcribe(ctx, r.kind, r.text)
	}
	if note != "" {
		sdk.Progress(ctx, note)
	}
	return active
}
