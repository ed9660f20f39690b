// Command xfer is xfer-adapterd, quicker to type and to start. It runs the
// commands of every day itself, and executes xfer-adapterd for the rest, so that
// it need link no gRPC, MCP or terminal library.
package main

import (
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/cli"
)

func main() {
	cli.Main(func() *cobra.Command {
		cli.Fail(delegate())
		return nil
	})
}

// delegate replaces this process with xfer-adapterd. It returns only if it cannot.
func delegate() error {
	path, err := argv.Adapterd()
	if err != nil {
		return err
	}
	env := append(os.Environ(), cli.ShortVersionVariable+"="+cli.Version())
	return fmt.Errorf("run %s: %w", path, syscall.Exec(path, append([]string{path}, os.Args[1:]...), env))
}
