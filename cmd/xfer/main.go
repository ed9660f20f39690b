// Command xfer is a front end to xfer-adapterd that is shorter to type and starts faster. It runs the everyday
// commands (package cli) itself, and executes xfer-adapterd for all others. It therefore does not need to link the
// gRPC, MCP or terminal libraries.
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

// delegate replaces this process with xfer-adapterd, passing on the same arguments. It returns only if that fails.
func delegate() error {
	path, err := argv.Adapterd()
	if err != nil {
		return err
	}
	env := append(os.Environ(), cli.ShortVersionVariable+"="+cli.Version())
	return fmt.Errorf("run %s: %w", path, syscall.Exec(path, append([]string{path}, os.Args[1:]...), env))
}
