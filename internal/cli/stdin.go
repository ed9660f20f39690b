package cli

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// checkStdin returns an error if the user gave this command a stdin that it would not
// send. file is the value of --file.
//
// Stdin is often only inherited, as in a "while read" loop or a handler's command, and
// is then not meant for us. Where we cannot tell, there is only a warning.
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
	case stdin.Mode().IsRegular(): // A loop has read its first line by now.
		offset, err := os.Stdin.Seek(0, io.SeekCurrent)
		given = err == nil && offset == 0 && stdin.Size() > 0
	case stdin.Mode()&os.ModeNamedPipe != 0 && pipeHasData(): // A loop's shell has the same pipe. Only Linux shows that.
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

// pipeHasData reports whether stdin has something to read. Its writer may have
// started only just now, so it gets a moment.
func pipeHasData() bool {
	const moment = 20 // milliseconds
	stdin := []unix.PollFd{{Fd: int32(os.Stdin.Fd()), Events: unix.POLLIN}}
	_, err := unix.Poll(stdin, moment)
	return err == nil && stdin[0].Revents&unix.POLLIN != 0
}
