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

// sessionLife is how long an unused thread keeps its session.
const sessionLife = 30 * 24 * time.Hour

// threads stores each thread's session id in a file. It also lets only one turn run in a thread at a
// time, because an agent cancels its current turn if a second prompt arrives.
type threads struct {
	dir string

	mu    sync.Mutex
	busy  map[string]chan struct{} // by path; closed when the turn is over
	swept time.Time
}

// A thread is a conversation whose lock the caller holds. Call unlock to release it.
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
	// CutShort is true if the agent ran out of quota in the middle of its work.
	CutShort bool `json:"cut_short,omitempty"`
}

// filesSuffix is appended to the path of a thread's file to get the path of its attachment folder.
const filesSuffix = ".files"

// folder returns the directory that holds the thread's attachments. They are kept for as long as the
// session, because the agent remembers their paths.
func (t *thread) folder() string { return t.path + filesSuffix }

// lock waits until no turn is running in the thread that key identifies, and then locks the thread and
// loads its state. At most once a day, it also deletes the files of threads that have been unused for
// sessionLife.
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
	// In format version 2, the file holds only the session id, and is not JSON.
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

// save writes the thread's state to its file, without syncing. If a power cut loses the file, the thread
// gets a new session, and the next reply says so.
func (t *thread) save() error {
	if err := os.MkdirAll(filepath.Dir(t.path), 0o700); err != nil {
		return err
	}
	data, _ := json.Marshal(t.threadState)
	return durable.Replace(t.path, data, 0o600)
}
