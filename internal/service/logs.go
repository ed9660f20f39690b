package service

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// Logs writes the last lines of the log of name's service to w, made safe for a terminal. If follow is true, it
// keeps writing new lines until ctx ends, and then returns nil.
func (m *Manager) Logs(ctx context.Context, name string, w io.Writer, lines int, follow bool) error {
	spec, err := m.installed(name)
	if err != nil {
		return err
	}
	f, err := os.Open(spec.LogFile)
	if err != nil {
		return fmt.Errorf("%w; `xfer service restart` starts a new log", err)
	}
	defer f.Close()
	offset, short, err := tailOffset(f, lines)
	if err != nil {
		return err
	}
	_ = copyTail(w, durable.OlderLog(spec.LogFile), short, 0) // Only a log that was trimmed has this file.
	err = watch.Until(ctx, watch.Spec{Files: []string{spec.LogFile}}, func() (done bool, _ time.Time, err error) {
		offset, err = copyLines(w, f, offset, !follow)
		return !follow, time.Time{}, err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// copyTail writes the last lines of the file at path, but nothing before the offset from.
func copyTail(w io.Writer, path string, lines int, from int64) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	offset, _, err := tailOffset(f, lines)
	if err == nil {
		_, err = copyLines(w, f, max(offset, from), true)
	}
	return err
}

// copyLines writes the lines of f from offset on, or from the start if f has been truncated, and returns the
// offset where it stopped. Unless final is true, it leaves an unfinished last line for the next call.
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

// tailOffset returns the offset at which the last lines of f begin. If f has fewer lines than requested, short is
// the number that are missing.
func tailOffset(f *os.File, lines int) (offset int64, short int, err error) {
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil || lines <= 0 {
		return size, 0, err
	}
	err = durable.LinesBack(f, size, func(start int64, _ []byte) bool {
		offset = start
		lines--
		return lines > 0
	})
	return offset, lines, err
}

// createLog creates the log with mode 0600 if it is missing, and returns its size. A log that the manager created
// would be readable by all users.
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

// startError returns the error for a failed start. It quotes what the daemon wrote to its log after the offset
// logged, because the manager knows only that the start failed.
func startError(spec Spec, logged int64, cause error) error {
	var said strings.Builder
	_ = copyTail(&said, spec.LogFile, 10, logged) // Without a log, the cause is reported.
	if said.Len() == 0 {
		return fmt.Errorf("the service for %q did not start: %w", spec.Name, cause)
	}
	return fmt.Errorf("the service for %q did not start; its log, %s, ends:\n%s", spec.Name, inert.Line(spec.LogFile), strings.TrimSpace(said.String()))
}
