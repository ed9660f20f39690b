package admin

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestAnEchoIsNoSecondSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, forced := make(chan os.Signal, 2), false
		go func() {
			awaitSecond(signals, func() {})
			forced = true
		}()
		signals <- syscall.SIGTERM
		signals <- syscall.SIGTERM
		if synctest.Wait(); forced {
			t.Fatal("the echo counted")
		}
		time.Sleep(time.Second) // on the bubble's clock
		signals <- syscall.SIGTERM
		if synctest.Wait(); !forced {
			t.Error("the second signal did not count")
		}
	})
}
