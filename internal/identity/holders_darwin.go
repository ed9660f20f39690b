package identity

import "github.com/xferadapterd/xfer-adapterd/internal/registry"

// mayHaveListener is always true: macOS lists a process's sockets only through libproc.
func (lineage) mayHaveListener(registry.Dir) bool { return true }
