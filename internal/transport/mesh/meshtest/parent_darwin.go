package meshtest

import "syscall"

// dieWithParent returns nil, because macOS cannot kill a child automatically when its parent dies.
func dieWithParent() *syscall.SysProcAttr {
	return nil
}
