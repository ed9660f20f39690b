package identity

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func newSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
}

func peerOnSocket(fd int) *Peer {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || cred.Pid <= 0 { // The pid is 0 for a process outside our pid namespace.
		return nil
	}
	pidfd, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if errors.Is(err, unix.ENOPROTOOPT) { // before Linux 6.5
		return pinned(int(cred.Pid), int(cred.Uid))
	}
	if err != nil {
		return unknown(err)
	}
	return &Peer{pid: int(cred.Pid), uid: int(cred.Uid), pidfd: pidfd}
}

func readProc(pid int) (proc, error) {
	stat, err := readProcFile(pid, "stat")
	if err != nil {
		return proc{}, err
	}
	return parseStat(pid, stat)
}

// parseStat reads /proc/PID/stat. The command, in parentheses, is any text
// that the process likes, so the fields are counted from the last ")".
func parseStat(pid int, stat []byte) (proc, error) {
	const state, parent, start = 0, 1, 19
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := strings.Fields(string(stat[end+1:]))
	if open < 0 || end < open || len(fields) <= start {
		return proc{}, fmt.Errorf("pid %d: malformed stat", pid)
	}
	if fields[state] == "Z" {
		return proc{}, unix.ESRCH
	}
	ppid, err1 := strconv.Atoi(fields[parent])
	started, err2 := strconv.ParseInt(fields[start], 10, 64)
	return proc{pid: pid, parent: ppid, start: started, command: string(stat[open+1 : end])}, errors.Join(err1, err2)
}

// program returns what pid runs. sshd hides its executable, but not its command.
func program(pid int) (exe, command string, err error) {
	exe, _ = os.Readlink("/proc/" + strconv.Itoa(pid) + "/exe")
	comm, err := readProcFile(pid, "comm")
	return exe, strings.TrimSuffix(string(comm), "\n"), err
}

// readProcFile reads a small file in /proc/PID. It runs before every ack, so it avoids os.ReadFile, which makes
// nine system calls instead of three.
func readProcFile(pid int, name string) ([]byte, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var buf [1024]byte
	n, err := unix.Read(fd, buf[:])
	return bytes.Clone(buf[:max(n, 0)]), err
}

func bootID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
}
