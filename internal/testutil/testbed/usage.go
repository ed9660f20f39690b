package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// These read /proc, and so work only on Linux.

// MemoryKiB returns a field of p's status, such as VmRSS or its peak, VmHWM.
func (p *Process) MemoryKiB(field string) int {
	p.t.Helper()
	return p.statusField(fmt.Sprintf("/proc/%d/status", p.PID()), field)
}

// Wakeups returns how often p's threads have gone to sleep so far.
func (p *Process) Wakeups() (total int) {
	p.t.Helper()
	for _, path := range p.entries("task/*/status") {
		total += p.statusField(path, "voluntary_ctxt_switches")
	}
	return total
}

// Descriptors returns how many files p has open.
func (p *Process) Descriptors() int { return len(p.entries("fd/*")) }

func (p *Process) entries(pattern string) []string {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", p.PID(), pattern))
	return paths
}

func (p *Process) statusField(path, field string) (value int) {
	p.t.Helper()
	status, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		p.t.Fatalf("%s of %s: %v", field, path, err)
	}
	return value
}
