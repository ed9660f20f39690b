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
	// reportPause is how often what the agent has done is passed on.
	reportPause = 200 * time.Millisecond
	// maxUnreported is how many bytes may wait for that. Of an agent that says more, the oldest are dropped.
	maxUnreported = 1 << 20
	maxRemark     = 32 << 10
)

// A live passes on what the agent says and does, as the task's transcript and its notes of
// progress. It never makes the reader of the agent's output wait for the daemon.
type live struct {
	mu      sync.Mutex
	remarks []remark
	size    int
	// line is text that has not reached the end of its line. Whole lines are reported, so
	// that a secret in them can be masked.
	line []byte
	// note is the latest progress. active says that the agent has sent something since the last report.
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

// flush turns the first bytes of l.line into remarks.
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

// start reports until stop is called, which reports the rest.
func (l *live) start(ctx context.Context) (stop func()) {
	stopped, end := context.WithCancel(context.Background())
	var reporting sync.WaitGroup
	reporting.Go(func() {
		const patience = 5 // pauses, after which the whole words of an unfinished line are reported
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

// report passes on what waits, with the text up to the last of the characters in ends. It
// says whether the agent has been active.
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
