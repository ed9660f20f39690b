package pluginrpc

import (
	sync "sync"
	"time"
)

// A Timer enforces the timeout of a Handle call. It is paused while the call waits for an approval or an
// answer. The daemon and the plugin each have their own Timer. A nil Timer never fires.
type Timer struct {
	mu       sync.Mutex
	timer    *time.Timer
	deadline time.Time
	// left is the time that remains while pauses is above zero.
	left   time.Duration
	pauses int
}

// NewTimer returns a Timer that calls f after d. If d is not positive, it returns nil.
func NewTimer(d time.Duration, f func()) *Timer {
	if d <= 0 {
		return nil
	}
	return &Timer{timer: time.AfterFunc(d, f), deadline: time.Now().Add(d)}
}

// Pause stops t until resume is called. Pauses may overlap.
func (t *Timer) Pause() (resume func()) {
	if t == nil {
		return func() {}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses++; t.pauses == 1 {
		t.timer.Stop()
		t.left = time.Until(t.deadline)
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.pauses--; t.pauses == 0 {
			t.deadline = time.Now().Add(t.left)
			t.timer.Reset(t.left)
		}
	}
}

// Deadline returns the time at which t will fire, assuming that it runs from this moment with no further
// pause. It returns false for a nil Timer.
func (t *Timer) Deadline() (time.Time, bool) {
	if t == nil {
		return time.Time{}, false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses > 0 {
		return time.Now().Add(t.left), true
	}
	return t.deadline, true
}
