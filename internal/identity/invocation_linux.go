package identity

import (
	"os"
	"strconv"
	"strings"
)

func invocation(pid int) (args, env []string) {
	list := func(file string) []string {
		data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file)
		return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
	}
	return list("cmdline"), list("environ")
}
