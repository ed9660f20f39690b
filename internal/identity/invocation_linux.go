package identity

import (
	"os"
	"strconv"
	"strings"
)

// Invocation returns the arguments and the environment with which p started, as far as the kernel reveals them.
func (p Process) Invocation() (args, env []string) {
	list := func(file string) []string {
		data, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/" + file)
		return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
	}
	return list("cmdline"), list("environ")
}
