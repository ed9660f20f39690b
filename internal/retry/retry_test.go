package retry

import (
	"io/fs"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestShortage(t *testing.T) {
	for errno, want := range map[syscall.Errno]bool{syscall.EMFILE: true, syscall.ENFILE: true, syscall.ENOENT: false, syscall.EACCES: false} {
		if got := Shortage(&fs.PathError{Err: errno}); (got != nil) != want {
			t.Errorf("%v: got %v", errno, got)
		}
	}
}

func TestFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for limit, want := range map[time.Duration]int{0: 1, 3 * time.Second: 4} {
			runs := 0
			for range For(limit, time.Second) {
				runs++
			}
			if runs != want {
				t.Errorf("%d runs in %v, want %d", runs, limit, want)
			}
		}
	})
}
