package mailbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A commentary tells a waiter why its tasks are not done yet: it reports their progress, and the receivers that
// are down or paused. It also keeps open the links and the socket through which the replies will arrive.
type commentary struct {
	m       *Mailbox
	holders *local.Holders
	// spec describes the changes after which there may be something new to say.
	spec watch.Spec

	mu   sync.Mutex
	say  func(string)
	said map[string]string // the last note on each subject
}

// startCommentary follows the receivers of tasks until stop is called. say may be nil.
func (m *Mailbox) startCommentary(ctx context.Context, tasks []task.Task, say func(string)) (c *commentary, stop func()) {
	c = &commentary{m: m, say: say, said: map[string]string{}}
	ctx, cancel := context.WithCancel(ctx)
	receivers, links, names := map[handoff.Address]bool{}, map[handoff.Route]bool{}, []string{m.name}
	for _, t := range tasks {
		if t.Group != "" {
			t.To = handoff.Address{Name: t.Group, Group: true}
		}
		if receivers[t.To] {
			continue
		}
		receivers[t.To], names = true, append(names, t.To.Name)
		if t.To.Group {
			g, _ := m.dir.Group(t.Group)
			names = append(names, g.Members...)
		} else if route := t.To.Route; t.To.OverLink() && !links[route] {
			links[route] = true
			go courier.Attend(ctx, m.dir, string(route), func(text string) { c.note("link "+string(route), text) })
		}
	}
	var folders, files []string
	for _, name := range names {
		folders, files = append(folders, m.dir.State(name)), append(files, m.dir.PauseFile(name), m.dir.Inbox(name)+".d")
	}
	c.holders = local.WatchHolders(m.dir, names...)
	c.spec = c.holders.Spec().With(watch.Spec{Dirs: append(folders, string(m.dir)), Match: func(path string) bool { return slices.Contains(files, path) }})
	stopListening := m.Listen(slices.Collect(maps.Keys(receivers))...)
	return c, func() {
		c.mu.Lock()
		c.say = nil
		c.mu.Unlock()
		cancel()
		c.holders.Close()
		stopListening()
	}
}

// note reports text, unless it is empty or repeats the last note on the subject.
func (c *commentary) note(subject, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.say != nil && c.said[subject] != text && text != "" {
		c.say(text)
	}
	c.said[subject] = text
}

// report says what has changed about the tasks that are still open.
func (c *commentary) report(open []*task.Task) {
	reported := map[handoff.Address]bool{}
	for _, t := range open {
		if t.Note != "" {
			c.note(t.ID, fmt.Sprintf("%s is %s: %s", t.ID, t.State, inert.Short(t.Note, 500)))
		}
		if reported[t.To] && !t.Leased() {
			continue
		}
		reported[t.To] = true
		c.note("hold-up "+t.To.String(), c.m.holdUp(t.To))
		if t.To.Here() {
			c.reportReceiver(t)
		}
	}
}

func (c *commentary) reportReceiver(t *task.Task) {
	subject, holder := "receiver "+t.To.Name, c.m.dir.Metadata(t.To.Name)
	c.mu.Lock()
	wasDown := c.said[subject] != ""
	c.mu.Unlock()
	switch running := c.holders.Running(t.To.Name); {
	case !running && t.Leased():
		c.note(subject, fmt.Sprintf("%q is not running; unless it is back within %v, its task goes to another member of %q", t.To, t.Lease, "@"+t.Group))
	case !running:
		c.note(subject, fmt.Sprintf("%q is not running; its tasks stay queued, and this command keeps waiting", t.To))
	case wasDown && holder.Name != "" && !holder.Can(registry.Borrowed):
		c.note(subject, fmt.Sprintf("%q is running again", t.To))
	}
}

// Listen makes sure that replies from peers can reach m, until stop is called. It has an effect only if m has no
// daemon and one of the peers may be a program like pi, which can reply only to a socket. m's name is then
// borrowed, to provide that socket.
func (m *Mailbox) Listen(peers ...handoff.Address) (stop func()) {
	needsSocket := func(a handoff.Address) bool {
		return a.Here() && (m.dir.Metadata(a.Name).Foreign() || !m.dir.Known(a.Name))
	}
	if !slices.ContainsFunc(peers, needsSocket) {
		return func() {}
	}
	return m.voice.listen()
}
