// Command xfer-adapterd gives an agent or a script a named address, with a
// durable Inbox, labelled senders and plugin handlers.
package main

import (
	"os"
	"runtime/debug"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/cli/admin"
)

// softMemoryLimit makes the collector work harder, rather than let the heap
// double, when every connection sends the largest document.
const softMemoryLimit = 320 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	cli.RunByShort()
	cli.Main(admin.Root)
}
