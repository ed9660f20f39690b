package dispatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/child/proctree"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginproc"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// A Hook runs the user's own shell line for each Handoff, as pi-xfer's
// --on-handoff does: once, with no timeout, whatever its exit status.
type Hook struct {
	Line string
	// Env is added to the daemon's environment.
	Env    []string
	Output *os.File // for its stdout and stderr; nil means the daemon's own
	Logger hclog.Logger
	// LogFile is the log that Output may be writing to. It is trimmed to its size limit after each run.
	LogFile string
	// Patient makes an attempt last until the line's background processes have ended too.
	Patient bool

	mu    sync.Mutex
	group *procgroup.Group
	dir   string // for copies of documents
}

// Handler returns the settings under which k runs.
func (k *Hook) Handler() Handler {
	return Handler{Handler: config.Handler{Name: config.OnHandoff, MaxAttempts: 1, Concurrency: 8}, Runner: k}
}

// Ready creates the temporary folder, and the process group that keeps the line's processes
// from outliving the daemon.
func (k *Hook) Ready(ctx context.Context) error {
	err := k.prepare()
	if err != nil {
		retry.Sleep(ctx, time.Second)
	}
	return err
}

func (k *Hook) prepare() (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.group != nil {
		return os.MkdirAll(k.dir, 0o700) // A cleaner of old temporary files may have removed the folder.
	}
	if k.dir, err = os.MkdirTemp("", "xfer-hook-"); err != nil {
		return err
	}
	k.group, err = procgroup.New(k.dir)
	return err
}

// Handle runs the line once.
func (k *Hook) Handle(ctx context.Context, h sdk.Handoff, _ time.Duration) (sdk.Result, error) {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", k.Line)
	proctree.StopOnCancel(cmd)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if k.Output != nil {
		cmd.Stdout, cmd.Stderr = k.Output, k.Output
	}

	// Stdin is a file and not a pipe, so that the line's background processes can still read it, and cannot
	// keep the attempt from ending.
	record, err := k.copy("record-*.json", h.JSON())
	if err != nil {
		return sdk.Result{}, err
	}
	defer record.Close()
	os.Remove(record.Name())
	cmd.Stdin = record

	from, _ := h.Sender.Verified()
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "XFER_HANDOFF_") })
	cmd.Env = append(append(cmd.Env, k.Env...), "XFER_HANDOFF_ID="+plain(h.ID), "XFER_HANDOFF_FROM="+printable(from),
		"XFER_HANDOFF_CLAIM="+printable(h.Sender.Claimed), "XFER_HOPS="+strconv.Itoa(h.Hops+1))
	var documentFile string
	if h.Document != "" {
		document, err := k.copy("handoff-*.md", []byte(h.Document))
		if err != nil {
			return sdk.Result{}, err
		}
		document.Close()
		documentFile = document.Name()
		cmd.Env = append(cmd.Env, "XFER_HANDOFF_FILE="+documentFile)
	}

	ended, err := k.start(cmd, documentFile)
	if err != nil {
		return sdk.Result{}, err
	}
	defer durable.TrimLog(k.LogFile)
	if k.Patient {
		defer func() {
			select {
			case <-ended:
			case <-ctx.Done():
			}
		}()
	}
	err = cmd.Wait()
	if _, exited := errors.AsType[*exec.ExitError](err); exited && ctx.Err() == nil {
		k.Logger.Warn("the --on-handoff command failed", "id", inert.Line(h.ID), "error", err)
		return sdk.Result{}, nil
	}
	return sdk.Result{}, err
}

const (
	// witness is the file descriptor of a pipe that all of the line's processes inherit. The pipe stays open while
	// any of them is alive. The number is high because shell scripts use descriptors up to 9.
	witness = 19
	// grace is how long the document's file is kept after those processes have ended. The line may have passed the
	// file to a program that was already running, such as an editor.
	grace = time.Minute
)

// start starts cmd, and returns a channel that is closed once cmd and all of its descendants have ended.
// documentFile is removed after a further grace period.
func (k *Hook) start(cmd *exec.Cmd, documentFile string) (<-chan struct{}, error) {
	r, w, err := os.Pipe()
	if err != nil {
		os.Remove(documentFile)
		return nil, err
	}
	defer w.Close()
	ended := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, r)
		r.Close()
		close(ended)
		time.AfterFunc(grace, func() { os.Remove(documentFile) })
	}()
	const afterStderr = 3
	cmd.ExtraFiles = append(make([]*os.File, witness-afterStderr), w)
	return ended, k.group.Start(cmd)
}

func (k *Hook) copy(pattern string, data []byte) (*os.File, error) {
	dir, err := filepath.Abs(k.dir)
	if err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return nil, err
	}
	if _, err := f.WriteAt(data, 0); err != nil {
		f.Close()
		os.Remove(f.Name())
		return nil, fmt.Errorf("copy the message: %w", err)
	}
	return f, nil
}

// plain returns s if it is safe even unquoted in a shell line, and otherwise "".
func plain(s string) string {
	if !handoff.IsPlain(s) {
		return ""
	}
	return s
}

// printable returns s unless it has a control character, and otherwise "".
func printable(s string) string {
	if strings.ContainsFunc(s, unicode.IsControl) {
		return ""
	}
	return s
}

// Role returns the zero Role: a Hook sends no reply.
func (k *Hook) Role() (pluginproc.Role, bool) { return pluginproc.Role{}, true }

// PID returns 0: a Hook has no resident process.
func (k *Hook) PID() int { return 0 }

// Close kills any processes that the line left running.
func (k *Hook) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.group != nil {
		k.group.Kill()
	}
}
