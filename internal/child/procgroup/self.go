package procgroup

import (
	"os"
	"runtime"
	"syscall"
)

const runningProgram = "/proc/self/exe"

// Self returns a path by which a child can run this program again, even after
// an upgrade has removed the version that is running. On Linux that is the
// running file itself. On macOS it is the path that the program was started by,
// with its symbolic links unresolved, so it leads to the new version.
func Self() (string, error) {
	if runtime.GOOS == "linux" {
		return runningProgram, nil
	}
	return os.Executable()
}

// Leave moves this process, which is about to exit, into its parent's group. A parent
// that waits for our group to empty before it reaps us, as Codex does for two
// seconds, then need not wait.
func Leave() {
	if group, err := syscall.Getpgid(os.Getppid()); err == nil {
		_ = syscall.Setpgid(0, group) // it fails if the parent is in another session
	}
}
