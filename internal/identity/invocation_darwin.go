package identity

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// Invocation returns the arguments and the environment with which p started, as far as the kernel reveals them.
func (p Process) Invocation() (args, env []string) {
	// This holds the argument count as four bytes, the path that was executed,
	// padding, the arguments and the environment.
	raw, err := unix.SysctlRaw("kern.procargs2", p.PID)
	if err != nil || len(raw) < 4 {
		return nil, nil
	}
	_, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	count := min(int(binary.NativeEndian.Uint32(raw)), len(words))
	return words[:count], words[count:]
}
