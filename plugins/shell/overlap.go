package shell

import (
	"context"
	"sync"
)

// runs are the commands that have not ended. The daemon does not wait for a
// cancelled one, and would start the next beside it while it cleans up.
type runs struct {
	mu    sync.Mutex
	ended map[context.Context]chan struct{}
}

// begin waits until no cancelled run is left, and counts the run of ctx until end
// is called.
func (r *runs) begin(ctx context.Context) (end func()) {
	ended := make(chan struct{})
	var cancelled []chan struct{}
	r.mu.Lock()
	for other, otherEnded := range r.ended {
		if other.Err() != nil {
			cancelled = append(cancelled, otherEnded)
		}
	}
	if r.ended == nil {
		r.ended = map[context.Context]chan struct{}{}
	}
	r.ended[ctx] = ended
	r.mu.Unlock()
	for _, otherEnded := range cancelled {
		<-otherEnded
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.ended, ctx)
		close(ended)
	}
}
