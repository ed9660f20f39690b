// Package inbox is the built-in plugin that copies each Handoff, with its label, into another Inbox. A
// Handoff that is delivered twice is stored only once. docs/handlers.md describes the config.
package inbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/plugins/internal/realpath"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// New returns the plugin's handler. The handler is an [sdk.Configurer], and its Configure method has no
// side effects outside the handler.
func New() sdk.Handler { return new(handler) }

type handler struct {
	path string
	own  string // the daemon's Inbox, or ""

	mu     sync.Mutex
	writer *store.Writer // nil until the first Handoff
}

func (p *handler) Configure(c sdk.Config) error {
	var config struct {
		Path string `json:"path"`
	}
	if err := c.Decode(&config); err != nil {
		return err
	}
	switch p.path, p.own = config.Path, c.Inbox; {
	case p.path == "":
		return errors.New(`path: missing; add one, such as path = "quarantine.inbox.jsonl"`)
	case strings.HasPrefix(p.path, "~/"):
		return errors.New("path: ~ is not expanded; write the full path, or one relative to the config file")
	case !filepath.IsAbs(p.path):
		p.path = filepath.Join(c.Dir, p.path)
	}
	p.path = filepath.Clean(p.path)
	if err := p.checkNotOwn(); err != nil {
		return err
	}
	if info, err := os.Lstat(p.path); err == nil && !info.Mode().IsRegular() || strings.HasSuffix(config.Path, "/") {
		return fmt.Errorf(`path: %s is not a regular file; name the Inbox file itself, such as "quarantine.inbox.jsonl"`, p.path)
	}
	return nil
}

func (p *handler) checkNotOwn() error {
	if p.own == "" {
		return nil
	}
	path, own := realpath.Of(p.path), realpath.Of(p.own)
	if path == own || strings.HasPrefix(path, own+".d/") || sameFile(path, own) {
		return fmt.Errorf("path: %s is the daemon's own Inbox; choose another file", p.path)
	}
	return nil
}

func (p *handler) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	record, err := store.ParseRecord(h.Record)
	if err != nil {
		return sdk.Result{}, sdk.Permanent(err)
	}
	writer, err := p.open(hclog.FromContext(ctx))
	if err == nil {
		_, err = writer.Append(&record)
	}
	return sdk.Result{}, err
}

// open returns the writer, and creates it on first use. The writer is never closed, which is safe
// because each append is synced.
func (p *handler) open(log hclog.Logger) (_ *store.Writer, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writer == nil {
		if err := p.checkNotOwn(); err != nil { // Symbolic links may have changed since Configure.
			return nil, err
		}
		p.writer, err = store.Open(p.path).NewWriter(store.WriterOptions{Retention: store.DefaultRetention, Owned: p.owned, Logger: log})
	}
	return p.writer, err
}

// owned reports whether the target file is, or has been, the Inbox of a running daemon.
func (p *handler) owned() bool {
	dir := registry.Dir(filepath.Dir(p.path))
	return slices.ContainsFunc(dir.InboxNames(), func(name string) bool {
		return filepath.Clean(dir.Inbox(name)) == p.path && dir.LastCwd(name) != ""
	})
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
