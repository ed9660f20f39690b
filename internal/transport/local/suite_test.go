package local

import (
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/transporttest"
)

// serve holds name until the test ends.
func serve(t *testing.T, name string, accept transport.Accept) (*Server, *Transport) {
	dir := registry.Dir(testbed.ShortDir(t))
	t.Setenv("TMPDIR", string(dir))
	claim, err := dir.Claim(registry.Metadata{Name: name, Capabilities: []string{registry.CanInline, registry.CanDedupe}})
	expect.OK(t, err)
	t.Cleanup(claim.Release)
	server := NewServer(claim, NewFrameReceiver(dir, name, accept).Receive, hclog.NewNullLogger())
	t.Cleanup(server.Close)
	return server, &Transport{Dir: dir}
}

func TestSuite(t *testing.T) {
	transporttest.Run(t, func(t *testing.T, name string, accept transport.Accept) transport.Transport {
		server, sender := serve(t, name, accept)
		server.Start()
		return sender
	})
}

func TestAConnectionPastTheLimitIsRefusedUntilAnotherEnds(t *testing.T) {
	server, sender := serve(t, "a", func(transport.Arrival) (bool, error) { return false, nil })
	server.slots = make(chan struct{}, 1)
	server.Start()
	idle, err := sender.Dir.Dial("a", time.Minute)
	expect.OK(t, err)
	send := func() error {
		_, err := sender.Send(t.Context(), &handoff.Handoff{ID: handoff.NewID(), To: "a"})
		return err
	}
	expect.Error(t, send(), "too many open connections")
	idle.Close()
	expect.Eventually(t, "room", func() bool { return send() == nil })
}
