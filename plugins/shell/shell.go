// Package shell is the built-in plugin that runs a command for each Handoff.
//
// The command runs without a shell, and receives the Handoff on stdin and in a private file. None of the
// sender's text goes into its arguments or its environment. Start reading at handler.Handle.
// docs/handlers.md lists the config keys, and the effect of each exit status.
package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	errNotUTF8   = errors.New("the command's output is not UTF-8, and a reply must be; have the command write it to a file in $XFER_OUT, which is attached, or convert it with iconv")
)

// New returns the plugin's handler. The handler is an [sdk.Configurer], and its Configure method has no
// side effects outside the handler.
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

// AnswersTasks implements [sdk.Worker].
func (s *handler) AnswersTasks() bool { return s.Reply }

// Rounds implements [sdk.Conversation]. The command runs again only when its question is answered.
func (s *handler) Rounds() []sdk.UpdateKind { return []sdk.UpdateKind{sdk.Answer} }

func (s *handler) Handle(ctx context.Context, h sdk.Handoff) (sdk.Result, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	scratch, env, err := prepare(h)
	if err != nil {
		return sdk.Result{}, fmt.Errorf("write the file for XFER_RECORD: %w", err)
	}
	cmd := s.program.Command(ctx, h, env...)

	// Log stdout at debug level, which is off by default, because a command such as cat or tee prints
	// the document there.
	log := hclog.FromContext(ctx)
	var outTail, errTail childout.Tail
	var reply strings.Builder
	readStdout := logLines(log, hclog.Debug, "stdout", &outTail)
	if s.Reply {
		readStdout = func(stdout io.Reader) {
			capture.Lines(outTail.Add)(io.TeeReader(io.LimitReader(stdout, sdk.MaxDocument+1), &reply))
			if reply.Len() > sdk.MaxDocument {
				abort(errLongReply)
			}
		}
	}
	err = run(cmd, s.input(h), readStdout, logLines(log, hclog.Info, "stderr", &errTail), scratch)
	lastOutput := cmp.Or(errTail.Suffix(), outTail.SuffixAs("stdout"))

	switch name := s.program.Name(); {
	case errors.Is(context.Cause(ctx), errLongReply):
		return sdk.Result{}, sdk.Permanent(errLongReply)
	case err != nil && ctx.Err() != nil:
		return sdk.Result{}, fmt.Errorf("%s was killed: %w%s", name, ctx.Err(), lastOutput)
	case cmd.Process == nil && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)): // Every Handoff would fail alike.
		return sdk.Result{}, sdk.NotReady(fmt.Errorf("%s cannot be started: %w", name, err))
	case err != nil:
		return sdk.Result{}, s.classify(fmt.Errorf("%s: %w%s", name, err, lastOutput), cmd.ProcessState.ExitCode())
	case s.Reply && !utf8.ValidString(reply.String()):
		return sdk.Result{}, sdk.Permanent(errNotUTF8)
	case s.Reply:
		return sdk.Result{Reply: &sdk.Reply{Document: reply.String()}}, nil
	}
	return sdk.Result{}, nil
}

// classify marks a failure as permanent, or as one that asks for a retry, according to the exit status.
// It returns any other failure unmarked, so the handler's settings decide. status is -1 if a signal
// killed the command, or if the command did not start.
func (s *handler) classify(err error, status int) error {
	switch {
	case s.RetryOn == nil && status == exitPermanent, s.RetryOn != nil && status > 0 && !slices.Contains(s.RetryOn, status):
		return sdk.Permanent(err)
	case status == exitTryAgain:
		return sdk.RetryAfter(err, time.Millisecond) // Only asks for a retry; the handler's backoff sets the delay.
	}
	return err
}

// input returns the command's stdin. In a round that follows a question, the input is the answer. For a
// task with no document, the input is the answers of the tasks that it waited for, as in a pipeline. A
// record gets a trailing newline, because a shell's read fails without one.
func (s *handler) input(h sdk.Handoff) []byte {
	if h.Body == "" {
		h.Body = answersOf(h)
		h.Document += h.Body
	}
	if len(h.Updates) > 0 && h.Round > 1 { // An answer in round 1 was meant for another member of the pool.
		answer := h.Updates[len(h.Updates)-1]
		h.Record, h.Body = answer.Record, cmp.Or(answer.Body, answer.Summary+"\n")
		h.Document = h.Body
	}
	switch s.Stdin {
	case "document":
		return []byte(h.Document)
	case "body":
		return []byte(h.Body)
	}
	return slices.Concat(h.JSON(), []byte("\n"))
}

// answersOf returns the answers of the tasks that h waited for, one after another.
func answersOf(h sdk.Handoff) string {
	var all strings.Builder
	for _, answer := range h.After {
		if all.WriteString(answer.Text); !strings.HasSuffix(answer.Text, "\n") {
			all.WriteString("\n")
		}
	}
	return all.String()
}

// prepare creates a private directory for one run, and returns it with the command's environment
// variables. A variable that names a directory is never empty, so that "$XFER_OUT"/* cannot expand to
// /*.
func prepare(h sdk.Handoff) (scratch string, env []string, err error) {
	if scratch, err = os.MkdirTemp("", "xfer-record-"); err == nil {
		scratch, err = filepath.Abs(scratch)
	}
	if err != nil {
		return "", nil, err
	}
	record, in, out := filepath.Join(scratch, "record.json"), filepath.Join(scratch, "attachments"), cmp.Or(h.OutDir, filepath.Join(scratch, "out"))
	files := h.Attachments
	for _, u := range slices.Concat(h.Earlier, h.Updates) {
		files = slices.Concat(files, u.Attachments)
	}
	if len(files) > 0 {
		in = filepath.Dir(files[0].Path)
	}
	answers := os.DevNull
	if len(h.After) > 0 {
		answers = filepath.Join(scratch, "answers")
		err = os.WriteFile(answers, []byte(answersOf(h)), 0o600)
	}
	if err := cmp.Or(err, saveRecord(record, h.Record), os.MkdirAll(in, 0o700), os.MkdirAll(out, 0o700)); err != nil {
		os.RemoveAll(scratch)
		return "", nil, err
	}
	return scratch, []string{
		"XFER_ATTEMPT=" + strconv.Itoa(h.Attempt), "XFER_ROUND=" + strconv.Itoa(h.Round), "XFER_RECORD=" + record, "XFER_ATTACHMENTS=" + in, "XFER_OUT=" + out,
		"XFER_ANSWERS=" + answers,
	}, nil
}

func saveRecord(path string, record []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(record)
	_, endErr := f.WriteString("\n")
	return errors.Join(err, endErr, f.Close())
}
