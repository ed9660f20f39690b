package proctree

import "golang.org/x/sys/unix"

func list() (table []process) {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range all {
		table = append(table, row(&all[i]))
	}
	return table
}

func lookUp(pid int) (p process, ok bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return p, false
	}
	return row(info), true
}

func row(info *unix.KinfoProc) process {
	const zombie = 5 // SZOMB of sys/proc.h
	return process{
		pid: int(info.Proc.P_pid), parent: int(info.Eproc.Ppid), group: int(info.Eproc.Pgid),
		start: info.Proc.P_starttime.Nano(), zombie: info.Proc.P_stat == zombie,
	}
}
