package proctree

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

func list() (table []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := lookUp(pid); ok {
				table = append(table, p)
			}
		}
	}
	return table
}

// lookUp reads /proc/PID/stat. The second field is the command's name in parentheses, which can contain
// any text, so the later fields are counted from the last ")".
func lookUp(pid int) (p process, ok bool) {
	const state, parent, group, start = 0, 1, 2, 19
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= start {
		return p, false
	}
	p.pid, p.zombie = pid, fields[state] == "Z"
	p.parent, _ = strconv.Atoi(fields[parent])
	p.group, _ = strconv.Atoi(fields[group])
	p.start, _ = strconv.ParseInt(fields[start], 10, 64)
	return p, true
}
