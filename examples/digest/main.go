// Command digest is a plugin that keeps a Markdown list of the Handoffs that have arrived, with a
// checkbox for each task and a plain item for each notification. You can tick the boxes and edit the
// file freely.
//
//	[handlers.digest]
//	plugin = "./digest"
//	config = { path = "DIGEST.md" }
//
// It shows three habits of a good plugin: it trusts only a verified name, it escapes the sender's text,
// and it is safe to call twice with the same Handoff.
package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"unicode"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

func main() {
	sdk.Serve(new(digest))
}

type digest struct {
	Path string `json:"path"`
	mu   sync.Mutex
}

func (d *digest) Configure(config sdk.Config) error {
	if err := config.Decode(d); err != nil {
		return err
	}
	if d.Path == "" {
		return errors.New(`path: missing; add one, such as path = "DIGEST.md"`)
	}
	if !filepath.IsAbs(d.Path) {
		d.Path = filepath.Join(config.Dir, d.Path)
	}
	return nil
}

func (d *digest) Handle(_ context.Context, h sdk.Handoff) (sdk.Result, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	f, err := os.OpenFile(d.Path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return sdk.Result{}, err
	}
	defer f.Close()
	text, err := io.ReadAll(f)
	if err != nil {
		return sdk.Result{}, err
	}

	// Record is the same on every attempt and differs between Handoffs, so its hash shows whether this
	// Handoff is already in the file.
	sum := sha256.Sum256(h.Record)
	mark := fmt.Sprintf("<!-- %x -->", sum[:8])
	if !bytes.Contains(text, []byte(mark)) {
		line := item(h) + " " + mark + "\n"
		if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
			line = "\n" + line
		}
		if _, err := f.WriteString(line); err != nil {
			return sdk.Result{}, err
		}
	}
	// Sync before returning, because after a success the daemon does not deliver this Handoff again.
	return sdk.Result{}, f.Sync()
}

func item(h sdk.Handoff) string {
	bullet := "-"
	if h.Kind == sdk.Task {
		bullet = "- [ ]"
	}
	from := "unverified, claims " + escape(h.Sender.Claimed)
	if name, ok := h.Sender.Verified(); ok {
		from = "**" + escape(name) + "**"
	}
	return fmt.Sprintf("%s %s %s: %s (%s)", bullet, h.ReceivedAt.Local().Format("2006-01-02 15:04"), from, escape(h.Summary), escape(h.ID))
}

// escape turns text into a single line that Markdown displays literally.
func escape(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case !unicode.IsGraphic(r):
			r = ' '
		case strings.ContainsRune("\\`*_~[]<>&", r):
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}
