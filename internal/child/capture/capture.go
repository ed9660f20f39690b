// Package capture starts a child process and reads its output, without hanging if a descendant keeps the
// pipes open. The entry point is [Start].
package capture

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/childout"
	"github.com/xferadapterd/xfer-adapterd/internal/child/procgroup"
)

// drainTime bounds the wait for the last output. A child that left the process
// group may hold the pipes open for ever.
const drainTime = time.Second

// Start starts cmd in group, and runs readStdout and readStderr in their own goroutines. cmd.Wait
// returns as soon as cmd exits, even if its children still hold the pipes open. The caller must then
// kill the group and call drain, which waits for the two readers. Their reads time out after a second.
func Start(group *procgroup.Group, cmd *exec.Cmd, readStdout, readStderr func(io.Reader)) (drain func(), err error) {
	var pipes []*os.File
	var reading sync.WaitGroup
	drain = func() {
		for _, pipe := range pipes {
			_ = pipe.SetReadDeadline(time.Now().Add(drainTime))
			defer pipe.Close()
		}
		reading.Wait()
	}
	for _, output := range []*io.Writer{&cmd.Stdout, &cmd.Stderr} {
		r, w, err := os.Pipe()
		if err != nil {
			drain()
			return nil, err
		}
		defer w.Close()
		pipes, *output = append(pipes, r), w
	}
	if err := group.Start(cmd); err != nil {
		drain()
		return nil, err
	}
	reading.Go(func() { readStdout(pipes[0]) })
	reading.Go(func() { readStderr(pipes[1]) })
	return drain, nil
}

// Lines returns a read function for [Start] that calls emit for each line, as [childout.Lines] does.
func Lines(emit func(line []byte)) func(io.Reader) {
	return func(r io.Reader) {
		lines := &childout.Lines{Emit: emit}
		_, _ = io.Copy(lines, r)
		lines.Flush()
	}
}
