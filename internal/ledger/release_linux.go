package ledger

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"syscall"
)

// releaseCode unmaps the pages of this program's code, which the kernel maps again as they
// are needed. SQLite's code would otherwise add 5 MiB to the resident size of an idle daemon.
func releaseCode() {
	maps, _ := os.ReadFile("/proc/self/maps")
	here := reflect.ValueOf(releaseCode).Pointer()
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		if n, _ := fmt.Sscanf(line, "%x-%x r-xp", &start, &end); n == 2 && start <= here && here < end {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}
