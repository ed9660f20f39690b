package identity

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func newSocket() (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return -1, err
	}
	unix.CloseOnExec(fd)
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// peerOnSocket must be called straight after accept: LOCAL_PEERPID fails once
// the other end has closed.
func peerOnSocket(fd int) *Peer {
	pid, err := unix.GetsockoptInt(fd, unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	if err != nil || pid <= 0 {
		return nil
	}
	cred, err := unix.GetsockoptXucred(fd, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	if err != nil {
		return nil
	}
	return pinned(pid, int(cred.Uid))
}

func readProc(pid int) (proc, error) {
	const zombie = 5 // SZOMB in sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return proc{}, err
	}
	if int(info.Proc.P_pid) != pid || info.Proc.P_stat == zombie {
		return proc{}, unix.ESRCH
	}
	return proc{
		pid:     pid,
		parent:  int(info.Eproc.Ppid),
		start:   info.Proc.P_starttime.Nano(),
		command: unix.ByteSliceToString(info.Proc.P_comm[:]),
	}, nil
}

// program returns what pid runs. kern.procargs2 holds the argument count as
// four bytes, and then the path that was executed.
func program(pid int) (exe, command string, err error) {
	if args, err := unix.SysctlRaw("kern.procargs2", pid); err == nil && len(args) > 4 {
		exe = unix.ByteSliceToString(args[4:])
	}
	p, err := readProc(pid)
	return exe, p.command, err
}

func bootID() (string, error) {
	return unix.Sysctl("kern.bootsessionuuid")
}
