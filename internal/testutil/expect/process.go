package expect

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Patience is how long anything in a test may take before it counts as hung.
// Package agenttest raises it, since real agent hosts are slow to start and exit.
var Patience = time.Minute

// Eventually waits until ok returns true, and fails the test after [Patience].
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// WaitGone waits until a process has ended. A zombie counts as ended, since a container may have no process
// that reaps it.
func WaitGone(t testing.TB, pid int) {
	t.Helper()
	Eventually(t, fmt.Sprintf("process %d to end", pid), func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || bytes.Contains(stat, []byte(") Z "))
	})
}

// ReadPID waits until the file at path holds a process id and a newline.
func ReadPID(t testing.TB, path string) (pid int) {
	t.Helper()
	Eventually(t, "a pid in "+path, func() bool {
		data, _ := os.ReadFile(path)
		text, complete := strings.CutSuffix(string(data), "\n")
		pid, _ = strconv.Atoi(text)
		return complete && pid > 0
	})
	return pid
}
