package cli

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// checkStdin returns an error if the user redirected data to this command's stdin, but the command would not send
// that data. file is the value of --file.
//
// Stdin is often just inherited, as in a "while read" loop or a handler's command, and its data is then not meant for
// this command. If checkStdin cannot tell which case applies, it only prints a warning.
func checkStdin(file string) error {
	const fix = "to send it as the document, add: --file -"
	stdin, err := os.Stdin.Stat()
	if err != nil || file == "-" || os.Getenv("XFER_HOPS") != "" {
		return nil
	}
	if named, err := os.Stat(file); err == nil && os.SameFile(named, stdin) {
		return nil
	}
	var given bool
	switch {
	case stdin.Mode().IsRegular():
		// If stdin were inherited from a "while read" loop, the loop would already have read a line, so the offset
		// would not be 0.
		offset, err := os.Stdin.Seek(0, io.SeekCurrent)
		given = err == nil && offset == 0 && stdin.Size() > 0
	case stdin.Mode()&os.ModeNamedPipe != 0 && pipeHasData():
		// If the pipe is inherited from a loop, the parent shell has it as its stdin too. Only Linux can show that.
		parents, err := os.Stat(fmt.Sprintf("/proc/%d/fd/0", os.Getppid()))
		if given = err == nil && !os.SameFile(parents, stdin); !given {
			Warn("stdin has data, which is not sent; %s", fix)
		}
	}
	if given {
		return fmt.Errorf("stdin has data, which would not be sent; %s; to leave it out, add: </dev/null", fix)
	}
	return nil
}

// pipeHasData reports whether stdin has data to read. It waits briefly, because the writer may only just have
// started.
func pipeHasData() bool {
	const moment = 20 // milliseconds
	stdin := []unix.PollFd{{Fd: int32(os.Stdin.Fd()), Events: unix.POLLIN}}
	_, err := unix.Poll(stdin, moment)
	return err == nil && stdin[0].Revents&unix.POLLIN != 0
}
