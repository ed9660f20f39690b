package registry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func pretend(t *testing.T, name string) {
	actual := system
	system = name
	t.Cleanup(func() { system = actual })
}

// macOS refuses a connection to a full backlog as it does one to a dead socket.
func TestARefusalOnMacOSIsNoProofOfDeath(t *testing.T) {
	for _, tt := range []struct {
		system, kind string
		pid          int
		locked, dead bool
	}{
		{"darwin", "", os.Getpid(), false, false},
		{"darwin", "", math.MaxInt32, false, true},
		{"darwin", KindAdapterd, os.Getpid(), true, false},
		{"darwin", KindAdapterd, os.Getpid(), false, true}, // its pid was used again
		{"linux", "", os.Getpid(), false, true},
	} {
		pretend(t, tt.system)
		d := tempDir(t)
		l := listen(t, d, "a")
		l.SetUnlinkOnClose(false)
		expect.OK(t, l.Close())
		expect.OK(t, os.WriteFile(d.join("a.json"), fmt.Appendf(nil, `{"kind":%q,"pid":%d}`, tt.kind, tt.pid), 0o600))
		if tt.locked {
			lock, err := durable.TryLock(d.join("a.lock"))
			expect.OK(t, err)
			t.Cleanup(lock.Unlock)
		}
		_, dialErr := d.Dial("a", 10*time.Millisecond)
		if err := d.Probe("a"); IsDead(err) != tt.dead || errors.Is(dialErr, syscall.EAGAIN) == tt.dead {
			t.Errorf("%+v: a probe gives %v, and a dial %v", tt, err, dialErr)
		}
		c, err := d.Claim(Metadata{Name: "a"})
		if (err == nil) != tt.dead {
			t.Errorf("%+v: a claim gives %v", tt, err)
		}
		if err == nil {
			c.Release()
		}
	}
}

func TestARemovedSocketIsNoticedOnMacOS(t *testing.T) {
	pretend(t, "darwin")
	d := tempDir(t)
	c, err := d.Claim(Metadata{Name: "a"})
	expect.OK(t, err)
	defer c.Release()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	time.AfterFunc(100*time.Millisecond, func() { os.Remove(d.Socket("a")) }) // once Keep is waiting
	if expect.OK(t, c.Keep(ctx, cancel)); !c.Held() {
		t.Error("the socket was not bound again")
	}
}
