package sdk

import (
	"context"
	"sync"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/plugin/pluginrpc"
)

// A timedContext is like the context from [context.WithTimeout], but its timer can be paused.
type timedContext struct {
	context.Context // supplies only the values and the cause
	cancel          context.CancelCauseFunc
	timer           *pluginrpc.Timer
	done            chan struct{}
	ending          sync.Once
	err             error
}

// withTimeout returns a context that ends with parent, after timeout, or when end is called.
func withTimeout(parent context.Context, timeout time.Duration) (_ *timedContext, end func()) {
	c := &timedContext{done: make(chan struct{})}
	c.Context, c.cancel = context.WithCancelCause(context.WithoutCancel(parent))
	c.timer = pluginrpc.NewTimer(timeout, func() { c.end(context.DeadlineExceeded, context.DeadlineExceeded) })
	stop := context.AfterFunc(parent, func() { c.end(parent.Err(), context.Cause(parent)) })
	return c, func() {
		stop()
		c.timer.Pause()
		c.end(context.Canceled, context.Canceled)
	}
}

func (c *timedContext) end(err, cause error) {
	c.ending.Do(func() {
		c.err = err
		c.cancel(cause)
		close(c.done)
	})
}

func (c *timedContext) Deadline() (time.Time, bool) { return c.timer.Deadline() }
func (c *timedContext) Done() <-chan struct{}       { return c.done }

func (c *timedContext) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}
