package agents_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

const asHost, asLauncher = "as-host", "as-launcher"

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == asHost {
		runHost(os.Args[2:])
	} else if len(os.Args) > 2 && os.Args[1] == asLauncher {
		cmd := exec.Command(os.Args[2], os.Args[3:]...)
		cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
		_ = cmd.Run()
	} else if len(os.Args) == 2 && os.Args[1] == asStandIn {
		runStandIn()
	} else {
		testbed.Main(m)
	}
}

// runHost runs a command, and stays until it is killed, as an agent host does.
func runHost(argv []string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	fmt.Printf("started %d\n", cmd.Process.Pid)
	fmt.Println("ended:", cmd.Wait())
	time.Sleep(10 * time.Minute)
}

// hookInHost starts the hook in a host process of its own, and returns the host.
func hookInHost(t *testing.T, b *testbed.Bed, event string, flags ...string) *testbed.Process {
	t.Helper()
	self, err := os.Executable()
	expect.OK(t, err)
	cmd := b.Program(self, append([]string{asHost, b.Binary, "hook", "--host", "claude"}, flags...)...)
	cmd.Stdin = strings.NewReader(event)
	return b.Start(cmd)
}

// heard returns what the hook of a host said.
func heard(host *testbed.Process) string {
	host.Await("ended:")
	return host.Output()
}
