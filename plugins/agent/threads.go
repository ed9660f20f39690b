package agent

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// sessionLife is how long a thread that is not used keeps its session.
const sessionLife = 30 * 24 * time.Hour

// threads remembers each thread's session, in a file, and lets a thread have one
// turn at a time: agents cancel a turn that a second prompt overtakes.
type threads struct {
	dir string

	mu    sync.Mutex
	busy  map[string]chan struct{} // by path; closed when the turn is over
	swept time.Time
}

// A thread is a locked conversation.
type thread struct {
	path   string
	unlock func()
	threadState
}

// threadState is what a thread remembers between rounds.
type threadState struct {
	Session acp.SessionId `json:"session,omitempty"`
	// Cost is how much of the session's cost has been reported.
	Cost float64 `json:"cost,omitempty"`
	// CutShort says that the agent ran out of quota in the middle of its work.
	CutShort bool `json:"cut_short,omitempty"`
}

// filesSuffix makes the name of a thread's folder from that of its file.
const filesSuffix = ".files"

// folder returns where the thread's attachments are. They last as long as its session, which remembers their paths.
func (t *thread) folder() string { return t.path + filesSuffix }

// lock waits until the thread that key names has no turn.
func (t *threads) lock(ctx context.Context, key ...string) (*thread, error) {
	path := filepath.Join(t.dir, fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", key))))
	t.mu.Lock()
	for over := t.busy[path]; over != nil; over = t.busy[path] {
		t.mu.Unlock()
		select {
		case <-over:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		t.mu.Lock()
	}
	defer t.mu.Unlock()
	t.busy[path] = make(chan struct{})
	now := time.Now()
	_ = os.Chtimes(path, now, now) // A new thread has no file.
	_ = os.Chtimes(path+filesSuffix, now, now)
	if now.Sub(t.swept) > 24*time.Hour {
		t.swept = now
		t.sweep(now)
	}
	locked := &thread{path: path}
	// The file of format version 2 has only the session's id.
	if data, _ := os.ReadFile(path); json.Unmarshal(data, &locked.threadState) != nil {
		locked.Session = acp.SessionId(data)
	}
	locked.unlock = func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		close(t.busy[path])
		delete(t.busy, path)
	}
	return locked, nil
}

func (t *threads) sweep(now time.Time) {
	entries, _ := os.ReadDir(t.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > sessionLife {
			os.RemoveAll(filepath.Join(t.dir, entry.Name()))
		}
	}
}

// save does not sync. If a power cut loses the file, the thread gets a new
// session, and its reply says so.
func (t *thread) save() error {
	if err := os.MkdirAll(filepath.Dir(t.path), 0o700); err != nil {
		return err
	}
	data, _ := json.Marshal(t.threadState)
	return durable.Replace(t.path, data, 0o600)
}
