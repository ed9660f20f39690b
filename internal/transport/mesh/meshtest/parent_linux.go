package meshtest

import "syscall"

// dieWithParent covers a test binary that ends without running its cleanups.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
