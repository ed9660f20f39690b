// Command xfer is xfer-adapterd, quicker to type and to start. It runs the
// commands of every day itself, and executes xfer-adapterd for the rest, so that
// it need link no gRPC, MCP or terminal library.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
)

func main() {
	cli.Main(func() *cobra.Command {
		fmt.Fprintln(os.Stderr, "❌", delegate())
		os.Exit(1)
		return nil
	})
}

// delegate becomes xfer-adapterd: the one beside this program, else the one on
// PATH. It returns only if it cannot.
func delegate() error {
	const program = "xfer-adapterd"
	self, _ := os.Executable() // without it there is still PATH
	path, err := exec.LookPath(filepath.Join(filepath.Dir(self), program))
	if err != nil || self == "" {
		path, err = exec.LookPath(program)
	}
	if err != nil {
		return errors.New("this needs xfer-adapterd, which is neither beside xfer nor on your PATH; install the two together")
	}
	env := append(os.Environ(), cli.ShortVersionVariable+"="+cli.Version())
	return fmt.Errorf("run %s: %w", path, syscall.Exec(path, append([]string{path}, os.Args[1:]...), env))
}
