package procgroup

import (
	"os"
	"runtime"
	"syscall"
)

const runningProgram = "/proc/self/exe"

// Self returns a path with which to run this program again as a child process. The path works even after
// an upgrade has removed the running version. On Linux it leads to the running executable itself. On
// macOS it is the path that the program was started with, with symbolic links unresolved, so it leads to
// the new version.
func Self() (string, error) {
	if runtime.GOOS == "linux" {
		return runningProgram, nil
	}
	return os.Executable()
}

// Leave moves this process into its parent's process group. Call it just before exiting. Some parents
// wait for our process group to become empty before they reap us (Codex waits for two seconds), and
// Leave removes that delay.
func Leave() {
	if group, err := syscall.Getpgid(os.Getppid()); err == nil {
		_ = syscall.Setpgid(0, group) // it fails if the parent is in another session
	}
}
