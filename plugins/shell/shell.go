// Package shell is the built-in plugin that runs a command for each Handoff.
//
// The command runs with no shell, and gets the Handoff on stdin and in a private
// file: no text of the sender's is in its arguments or its environment. Exit
// status 0 is done. By default 65 is a permanent failure, and anything else is
// retried. docs/builtin-plugins.md lists the config keys.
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

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/child/childout"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/plugins/internal/launch"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// exitPermanent is EX_DATAERR of sysexits.h.
const exitPermanent = 65

var errLongReply = errors.New("the command printed more than 16 MiB, the limit for a reply")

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
	runs    runs
}

func (s *handler) Configure(c sdk.Config) (err error) {
	s.config = config{Stdin: "record"}
	if err := c.Decode(&s.config); err != nil {
		return err
	}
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
	defer s.runs.begin(ctx)()
	record, err := saveRecord(h.Record)
	if err != nil {
		return sdk.Result{}, fmt.Errorf("write the file for XFER_RECORD: %w", err)
	}
	cmd := s.program.Command(ctx, h, "XFER_ATTEMPT="+strconv.Itoa(h.Attempt), "XFER_RECORD="+record)

	// Stdout is logged below the default level, since cat or tee would put the
	// document there.
	log := hclog.FromContext(ctx)
	var outTail, errTail childout.Tail
	var reply replyBuffer
	stdout := logLines(log, hclog.Debug, "stdout", &outTail)
	stderr := logLines(log, hclog.Info, "stderr", &errTail)
	streams := streams{stdin: s.input(h), stdout: stdout, stderr: stderr}
	if s.Reply {
		reply.overflow = func() { abort(errLongReply) }
		stdout = &childout.Lines{Emit: outTail.Add}
		streams.stdout = io.MultiWriter(&reply, stdout)
	}
	err = run(cmd, streams, record)
	stdout.Flush()
	stderr.Flush()
	lastOutput := cmp.Or(errTail.Suffix(), outTail.SuffixAs("stdout"))

	switch name := s.program.Name(); {
	case errors.Is(context.Cause(ctx), errLongReply):
		return sdk.Result{}, sdk.Permanent(errLongReply)
	case err != nil && ctx.Err() != nil:
		return sdk.Result{}, fmt.Errorf("%s was killed: %w%s", name, ctx.Err(), lastOutput)
	case err != nil:
		err = fmt.Errorf("%s: %w%s", name, err, lastOutput)
		if s.final(cmd.ProcessState.ExitCode()) {
			err = sdk.Permanent(err)
		}
		return sdk.Result{}, err
	case s.Reply:
		return sdk.Result{Reply: &sdk.Reply{Document: pluginrpc.Text(reply.text.String())}}, nil
	}
	return sdk.Result{}, nil
}

// final reports whether a failure is permanent. The status is -1 if a signal
// ended the command, or it did not start.
func (s *handler) final(status int) bool {
	if s.RetryOn == nil {
		return status == exitPermanent
	}
	return status > 0 && !slices.Contains(s.RetryOn, status)
}

// input returns the command's stdin. The record ends in a newline, without
// which a shell's read would fail.
func (s *handler) input(h sdk.Handoff) [][]byte {
	switch s.Stdin {
	case "document":
		return [][]byte{[]byte(h.Document)}
	case "body":
		return [][]byte{[]byte(h.Body)}
	}
	return [][]byte{store.ShownLine(h.Record), []byte("\n")}
}

// saveRecord writes a record to a new file that only this user can read.
func saveRecord(record []byte) (path string, err error) {
	f, err := os.CreateTemp("", "xfer-record-*.json")
	if err != nil {
		return "", err
	}
	_, err = f.Write(append(record, '\n'))
	if err = errors.Join(err, f.Close()); err != nil {
		os.Remove(f.Name())
		return "", err
	}
	return filepath.Abs(f.Name())
}
