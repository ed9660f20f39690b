package shell

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/child/childout"
	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/child/proctree"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

const (
	// What one run may log from each stream.
	maxLogLines   = 200
	maxLineLength = 1000
	// drainTime bounds the wait for output after the command has ended, since a
	// child that left the process group may hold the pipes open for ever.
	drainTime = time.Second
)

type streams struct {
	stdin          [][]byte
	stdout, stderr io.Writer
}

// run runs cmd in a process group of its own, and kills what is left of the
// group as soon as cmd ends. It then removes the file scratch, even if this
// process is killed first.
func run(cmd *exec.Cmd, s streams, scratch string) error {
	defer os.Remove(scratch)
	stdout, drainStdout, err := pipeTo(s.stdout)
	if err != nil {
		return err
	}
	defer drainStdout()
	stderr, drainStderr, err := pipeTo(s.stderr)
	if err != nil {
		return err
	}
	defer drainStderr()
	group, err := procgroup.New(scratch)
	if err != nil {
		return err
	}
	defer group.Kill()

	proctree.StopOnCancel(cmd)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := group.Start(cmd); err != nil {
		return err
	}
	go func() {
		// A command need not read its input. Wait closes the pipe, which ends this.
		defer stdin.Close()
		for _, piece := range s.stdin {
			_, _ = stdin.Write(piece)
		}
	}()
	return cmd.Wait()
}

// pipeTo returns a file whose content is copied to dst until drain returns.
// Given a file, unlike another writer, exec.Cmd does not wait for grandchildren.
func pipeTo(dst io.Writer) (w *os.File, drain func(), err error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(dst, r)
	}()
	return w, func() {
		w.Close()
		_ = r.SetReadDeadline(time.Now().Add(drainTime))
		<-done
		r.Close()
	}, nil
}

// logLines returns a writer that logs its first lines, and adds all of them to
// tail.
func logLines(log hclog.Logger, level hclog.Level, stream string, tail *childout.Tail) *childout.Lines {
	count := 0
	return &childout.Lines{Emit: func(line []byte) {
		tail.Add(line)
		switch count++; {
		case count <= maxLogLines:
			log.Log(level, inert.Short(string(line), maxLineLength), "stream", stream)
		case count == maxLogLines+1:
			log.Log(level, "the rest of the command's output is not logged", "stream", stream)
		}
	}}
}

// A replyBuffer holds a reply, and calls overflow if it grows too long.
type replyBuffer struct {
	text     strings.Builder
	overflow func()
}

func (b *replyBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > pluginrpc.MaxDocument {
		b.overflow()
		return 0, errLongReply
	}
	return b.text.Write(p)
}
