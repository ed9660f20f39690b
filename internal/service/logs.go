package service

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// Logs writes the last lines of the log of name's service to w, inert for a
// terminal. With follow it goes on writing new lines until ctx ends, and then
// returns nil.
func (m *Manager) Logs(ctx context.Context, name string, w io.Writer, lines int, follow bool) error {
	spec, err := m.installed(name)
	if err != nil {
		return err
	}
	f, err := os.Open(spec.LogFile)
	if err != nil {
		return fmt.Errorf("%w; `xfer-adapterd service restart` starts a new log", err)
	}
	defer f.Close()
	offset, err := tailOffset(f, lines)
	if err != nil {
		return err
	}
	if offset == 0 {
		if err := copyOlder(w, f, lines); err != nil {
			return err
		}
	}
	if follow {
		return followLog(ctx, w, f, offset)
	}
	_, err = copyLines(w, f, offset, true)
	return err
}

// copyOlder writes as many lines from before the log was last trimmed as f is short of.
func copyOlder(w io.Writer, f *os.File, lines int) error {
	older, err := os.Open(durable.OlderLog(f.Name()))
	if err != nil {
		return nil //nolint:nilerr // most logs have never been trimmed
	}
	defer older.Close()
	newer, err := os.ReadFile(f.Name())
	if err != nil {
		return err
	}
	offset, err := tailOffset(older, lines-bytes.Count(newer, []byte("\n")))
	if err == nil {
		_, err = copyLines(w, older, offset, true)
	}
	return err
}

func followLog(ctx context.Context, w io.Writer, f *os.File, offset int64) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	if err := watcher.Add(f.Name()); err != nil {
		return err
	}
	for {
		if offset, err = copyLines(w, f, offset, false); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-watcher.Events:
		case <-watcher.Errors: // events were lost, which the next read makes up for
		}
	}
}

// copyLines writes the lines of f from offset on, or from the top if f has
// been emptied, and returns where it stopped. It leaves an unfinished last
// line for the next call, unless this is the final one.
func copyLines(w io.Writer, f *os.File, offset int64, final bool) (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	if info.Size() < offset {
		offset = 0
	}
	r := bufio.NewReader(io.NewSectionReader(f, offset, info.Size()-offset))
	for {
		line, err := r.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if line == "" || err != nil && !final {
			return offset, nil
		}
		offset += int64(len(line))
		if _, err := fmt.Fprintln(w, inert.Text(strings.TrimRight(line, "\r\n"))); err != nil {
			return 0, err
		}
	}
}

// tailOffset returns where the last lines of f begin, reading only those.
func tailOffset(f *os.File, lines int) (int64, error) {
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil || lines <= 0 {
		return size, err
	}
	buf := make([]byte, 32<<10)
	for end := size - 1; end > 0; { // the last byte starts no line, even if it ends one
		start := max(0, end-int64(len(buf)))
		block := buf[:end-start]
		if _, err := f.ReadAt(block, start); err != nil {
			return 0, err
		}
		for i := bytes.LastIndexByte(block, '\n'); i >= 0; i = bytes.LastIndexByte(block[:i], '\n') {
			if lines--; lines == 0 {
				return start + int64(i) + 1, nil
			}
		}
		end = start
	}
	return 0, nil
}

// createLog makes the log, which the manager would leave readable by all, and
// returns its size.
func createLog(path string) (int64, error) {
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return 0, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Seek(0, io.SeekEnd)
}

// startError explains a failed start by what the daemon logged after the
// given offset, since the manager knows only that it failed.
func startError(spec Spec, logged int64, cause error) error {
	var said strings.Builder
	if f, err := os.Open(spec.LogFile); err == nil {
		defer f.Close()
		offset, _ := tailOffset(f, 10)
		_, _ = copyLines(&said, f, max(offset, logged), true)
	}
	if said.Len() == 0 {
		return fmt.Errorf("the service for %q did not start: %w", spec.Name, cause)
	}
	return fmt.Errorf("the service for %q did not start; its log, %s, ends:\n%s", spec.Name, inert.Line(spec.LogFile), strings.TrimSpace(said.String()))
}
