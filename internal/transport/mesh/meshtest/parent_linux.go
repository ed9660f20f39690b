package meshtest

import "syscall"

// dieWithParent makes the kernel kill the child if the test binary exits without running its cleanups.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
