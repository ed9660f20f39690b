package agent

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	acp "github.com/coder/acp-go-sdk"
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
}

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
	if now.Sub(t.swept) > 24*time.Hour {
		t.swept = now
		t.sweep(now)
	}
	return &thread{path: path, unlock: func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		close(t.busy[path])
		delete(t.busy, path)
	}}, nil
}

func (t *threads) sweep(now time.Time) {
	entries, _ := os.ReadDir(t.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > sessionLife {
			os.Remove(filepath.Join(t.dir, entry.Name()))
		}
	}
}

// session returns the thread's session, or "" if it has none.
func (t *thread) session() acp.SessionId {
	id, _ := os.ReadFile(t.path)
	return acp.SessionId(id)
}

// save does not sync. If a power cut loses the file, the thread gets a new
// session, and its reply says so.
func (t *thread) save(id acp.SessionId) error {
	if err := os.MkdirAll(filepath.Dir(t.path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(t.path, []byte(id), 0o600)
}
