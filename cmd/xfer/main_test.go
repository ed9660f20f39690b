package main

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/cli"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestLinksNothingHeavy(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	expect.OK(t, err)
	expect.Contains(t, string(out), "internal/mailbox")
	heavy := regexp.MustCompile(`(?m)^.*(grpc|protobuf|go-plugin|modelcontextprotocol|acp-go-sdk|charm|bubbletea|golang.org/x/term|^net/http|crypto/tls|websocket|cbor|transport/mesh).*$`)
	if found := heavy.FindAllString(string(out), -1); found != nil {
		t.Errorf("xfer links %q", found)
	}
}

func TestRunsXferAdapterdForTheRest(t *testing.T) {
	b := testbed.New(t)
	s := b.Shell(b.Program("sh"))
	s.Do(7, "xfer up --name w -- sh -c 'xfer whoami; exit 7'", "w  verified")
	s.Do(0, "xfer --help", "ask", "doctor")
	s.Do(0, "xfer completion bash", "__start_xfer xfer\n")
	s.Do(0, "xfer --name w tasks")

	s.Do(0, `mkdir alone && cp "$(command -v xfer)" alone/`)
	s.Do(0, "PATH= alone/xfer tell w hi", " delivered")
	s.Do(1, "PATH= alone/xfer doctor", "needs xfer-adapterd")
	s.Do(0, cli.ShortVersionVariable+"=v0.0.1 xfer-adapterd version", "xfer is version v0.0.1")
}
