package dispatch

import (
	"cmp"
	"context"
	"sync"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// threadQueues make the tasks of one thread run in order, so that each task starts from the work of the previous
// one. The zero value is ready to use.
type threadQueues struct {
	mu sync.Mutex
	// last has, for each thread, a channel that is closed when its latest attempt has ended.
	last map[threadKey]chan struct{}
}

type threadKey struct {
	from handoff.Address
	id   string
}

// A place is an attempt's place in its thread's queue.
type place struct {
	ahead <-chan struct{} // nil if it is the first
	leave func()
}

// join puts an attempt at e at the end of its thread's queue.
func (q *threadQueues) join(e *store.Entry) place {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.last == nil {
		q.last = map[threadKey]chan struct{}{}
	}
	key, ended := threadKey{e.Origin(), cmp.Or(e.Thread, e.ID)}, make(chan struct{})
	ahead := q.last[key]
	q.last[key] = ended
	end := func() {
		if ahead != nil { // This attempt may have been cancelled while it waited.
			<-ahead
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		if close(ended); q.last[key] == ended {
			delete(q.last, key)
		}
	}
	return place{ahead, func() { go end() }}
}

// await waits until the attempts ahead of p have ended.
func (p place) await(ctx context.Context) error {
	if p.ahead != nil {
		select {
		case <-p.ahead:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
