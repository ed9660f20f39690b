package dispatch

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// This file replaces a running daemon's handlers.

// Set replaces the handlers. An unchanged handler is left alone, and keeps its Runner. A changed handler begins new
// work at once, while its attempts in flight finish under the old settings.
func (d *Dispatcher) Set(handlers []Handler) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var names []string
	for _, h := range handlers {
		names = append(names, h.Name)
	}
	open, err := d.openTasksFor(names)
	if err != nil {
		return err
	}
	subscriptions, err := d.tail.Subscribe(names, open)
	if err != nil {
		return err
	}
	before, placed := maps.Clone(d.workers), map[string]*worker{}
	var place func(name string) *worker // A handler's guards are placed before it.
	place = func(name string) *worker {
		if placed[name] == nil {
			h := handlers[slices.Index(names, name)]
			var guards []*worker
			for _, guard := range h.Guards {
				guards = append(guards, place(guard))
			}
			placed[name] = d.place(h, guards, subscriptions[name])
		}
		return placed[name]
	}
	d.handlers = nil
	for _, name := range names {
		d.handlers = append(d.handlers, place(name).Handler)
	}
	for name, w := range before {
		if placed[name] != w {
			w.retire()
		}
	}
	return nil
}

// place returns the worker for h: the current worker if nothing has changed, and otherwise a new one, which it
// starts. The caller holds d.mu.
func (d *Dispatcher) place(h Handler, guards []*worker, subscription store.Subscription) *worker {
	previous := d.workers[h.Name]
	if previous.runs(h) && slices.Equal(previous.guards, guards) {
		return previous
	}
	w := newWorker(d, h, guards, subscription, previous)
	d.workers[h.Name] = w
	for _, g := range guards {
		g.guarded.Add(1)
	}
	d.running.Go(func() {
		defer close(w.done)
		if previous != nil {
			previous.giveWay()
		}
		w.run(previous == nil)
	})
	return w
}

// Runs reports whether h is already running with the same settings and files, and is not failing.
func (d *Dispatcher) Runs(h Handler) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.workers[h.Name].runs(h)
}

// runs reports whether w can continue as the worker for h. It returns false if w is nil. It also returns false if
// w's plugin is failing, so that a reload restarts the plugin at once.
func (w *worker) runs(h Handler) bool {
	if w == nil || w.active.Err() != nil {
		return false
	}
	isWell := w.trouble.Load() == nil && w.paused.Load() == nil
	return w.Runner == h.Runner || (isWell && w.Files == h.Files && reflect.DeepEqual(w.Handler.Handler, h.Handler))
}

// giveWay blocks until w's successor may start. If w has no attempts in flight, giveWay also gives w's plugin time
// to exit, since the next plugin may need its port or its lock.
func (w *worker) giveWay() {
	if <-w.stopped; len(w.lane.inFlight()) == 0 {
		select {
		case <-w.done:
		case <-time.After(2 * time.Second):
			// A guard's plugin keeps running until the guarded attempts end, so the wait has a limit.
		}
	}
}
