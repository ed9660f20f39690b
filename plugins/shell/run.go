package shell

import (
	"io"
	"os"
	"os/exec"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/child/capture"
	"github.com/xferadapterd/xfer-adapterd/internal/child/childout"
	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
	"github.com/xferadapterd/xfer-adapterd/internal/child/proctree"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// These limit what one run may log from each stream.
const (
	maxLogLines   = 200
	maxLineLength = 1000
)

// run runs cmd in its own process group, and kills the rest of the group as soon as cmd exits. It then
// removes the directory scratch. The directory is removed even if this process is killed first.
func run(cmd *exec.Cmd, input []byte, readStdout, readStderr func(io.Reader), scratch string) error {
	defer os.RemoveAll(scratch)
	group, err := procgroup.New(scratch)
	if err != nil {
		return err
	}
	defer group.Kill()
	proctree.StopOnCancel(cmd)
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	drain, err := capture.Start(group, cmd, readStdout, readStderr)
	if err != nil {
		return err
	}
	go func() {
		// If the command does not read its input, this write can block until cmd.Wait closes the pipe.
		_, _ = stdin.Write(input)
		stdin.Close()
	}()
	err = cmd.Wait()
	group.Kill()
	drain()
	return err
}

// logLines returns a read function that logs the first maxLogLines lines of a stream, and adds every
// line to tail.
func logLines(log hclog.Logger, level hclog.Level, stream string, tail *childout.Tail) func(io.Reader) {
	count := 0
	return capture.Lines(func(line []byte) {
		tail.Add(line)
		switch count++; {
		case count <= maxLogLines:
			log.Log(level, inert.Short(string(line), maxLineLength), "stream", stream)
		case count == maxLogLines+1:
			log.Log(level, "the rest of the command's output is not logged", "stream", stream)
		}
	})
}
