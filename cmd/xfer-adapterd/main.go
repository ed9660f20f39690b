// Command xfer-adapterd gives an agent or a script a name at which it can receive tasks and other messages. It stores
// them in a durable Inbox, labels each sender as verified or not, and runs plugin handlers on them.
//
// This program has every command. The everyday commands are in package cli, and the rest are in package admin.
package main

import (
	"os"
	"runtime/debug"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/cli/admin"
)

// softMemoryLimit is the Go runtime's memory limit, unless GOMEMLIMIT is set. When every connection sends a document
// of the maximum size, the limit makes the garbage collector run more often instead of letting the heap double.
const softMemoryLimit = 320 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	cli.RunByShort()
	cli.Main(admin.Root)
}
