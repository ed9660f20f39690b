// Package shell is the built-in plugin that runs a command for each Handoff.
//
// The command runs with no shell, and gets the Handoff on stdin and in a private
// file: no text of the sender's is in its arguments or its environment.
// docs/builtin-plugins.md lists the config keys, and what each exit status leads to.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/child/capture"
	"github.com/xferadapterd/xfer-adapterd/internal/child/childout"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/plugins/internal/launch"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// The exit statuses that have a meaning, from sysexits.h.
const (
	exitPermanent = 65 // EX_DATAERR
	exitTryAgain  = 75 // EX_TEMPFAIL
)

var (
	errLongReply = errors.New("the command printed more than 16 MiB, the limit for a reply")
	errNotUTF8   = errors.New("the command's output is not UTF-8, and a reply must be; have the command convert it, for example with iconv or base64")
)

// New returns the plugin's handler. It is an [sdk.Configurer], whose Configure
// changes nothing outside the handler.
func New() sdk.Handler { return new(handler) }

type config struct {
	launch.Config
	Stdin   string `json:"stdin"`
	Reply   bool   `json:"reply"`
	RetryOn []int  `json:"retry_on"`
}

type handler struct {
	config
	program launch.Program
}

func (s *handler) Configure(c sdk.Config) (err error) {
	s.config = config{}
	if err := c.Decode(&s.config); err != nil {
		return err
	}
	if s.Reply { // A worker is a filter: the document goes in, and the reply comes out.
		s.Stdin = cmp.Or(s.Stdin, "body")
	}
	s.Stdin = cmp.Or(s.Stdin, "record")
	if len(s.Command) == 0 {
		return errors.New(`command: missing; add one, such as command = "./handle.sh"`)
	}
	if s.Stdin = strings.ToLower(s.Stdin); !slices.Contains([]string{"record", "document", "body"}, s.Stdin) {
		return fmt.Errorf(`stdin: %q is not a choice; use "record", "document" or "body"`, s.Stdin)
	}
	for _, status := range s.RetryOn {
		if status < 1 || status > 255 {
			return fmt.Errorf("retry_on: %d is not a failing exit status; use 1 to 255", status)
		}
	}
	s.program, err = s.Locate(c)
	return err
}

func (s *handler) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	record, err := saveRecord(h.Record)
	if err != nil {
		return sdk.Result{}, fmt.Errorf("write the file for XFER_RECORD: %w", err)
	}
	cmd := s.program.Command(ctx, h, "XFER_ATTEMPT="+strconv.Itoa(h.Attempt), "XFER_RECORD="+record)

	// Stdout is logged below the default level, since cat or tee would put the
	// document there.
	log := hclog.FromContext(ctx)
	var outTail, errTail childout.Tail
	var reply strings.Builder
	readStdout := logLines(log, hclog.Debug, "stdout", &outTail)
	if s.Reply {
		readStdout = func(stdout io.Reader) {
			capture.Lines(outTail.Add)(io.TeeReader(io.LimitReader(stdout, pluginrpc.MaxDocument+1), &reply))
			if reply.Len() > pluginrpc.MaxDocument {
				abort(errLongReply)
			}
		}
	}
	err = run(cmd, s.input(h), readStdout, logLines(log, hclog.Info, "stderr", &errTail), record)
	lastOutput := cmp.Or(errTail.Suffix(), outTail.SuffixAs("stdout"))

	switch name := s.program.Name(); {
	case errors.Is(context.Cause(ctx), errLongReply):
		return sdk.Result{}, sdk.Permanent(errLongReply)
	case err != nil && ctx.Err() != nil:
		return sdk.Result{}, fmt.Errorf("%s was killed: %w%s", name, ctx.Err(), lastOutput)
	case err != nil:
		return sdk.Result{}, s.classify(fmt.Errorf("%s: %w%s", name, err, lastOutput), cmd.ProcessState.ExitCode())
	case s.Reply && !utf8.ValidString(reply.String()):
		return sdk.Result{}, sdk.Permanent(errNotUTF8)
	case s.Reply:
		return sdk.Result{Reply: &sdk.Reply{Document: reply.String()}}, nil
	}
	return sdk.Result{}, nil
}

// classify marks a failure as permanent, or as one that asks for a retry. Any other
// is left to the handler's settings. The status is -1 if a signal ended the
// command, or it did not start.
func (s *handler) classify(err error, status int) error {
	switch {
	case s.RetryOn == nil && status == exitPermanent, s.RetryOn != nil && status > 0 && !slices.Contains(s.RetryOn, status):
		return sdk.Permanent(err)
	case status == exitTryAgain:
		return sdk.RetryAfter(err, time.Millisecond) // The handler's backoff is longer.
	}
	return err
}

// input returns the command's stdin. The record ends in a newline, without
// which a shell's read would fail.
func (s *handler) input(h sdk.Handoff) []byte {
	switch s.Stdin {
	case "document":
		return []byte(h.Document)
	case "body":
		return []byte(h.Body)
	}
	return slices.Concat(store.ShownLine(h.Record), []byte("\n"))
}

// saveRecord writes a record to a new file that only this user can read.
func saveRecord(record []byte) (path string, err error) {
	f, err := os.CreateTemp("", "xfer-record-*.json")
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(f, "%s\n", record)
	if err = errors.Join(err, f.Close()); err != nil {
		os.Remove(f.Name())
		return "", err
	}
	return filepath.Abs(f.Name())
}
