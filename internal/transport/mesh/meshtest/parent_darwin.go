package meshtest

import "syscall"

// dieWithParent has no means to do so on macOS.
func dieWithParent() *syscall.SysProcAttr {
	return nil
}
