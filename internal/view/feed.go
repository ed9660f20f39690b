package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// A feed is what top and log show of a whole directory. It keeps no record of its own:
// Handoffs come from the Inboxes, and everything else from the ledger and the registry.
// It takes no mail, reads only what has changed, and sleeps until something does.

// An Update is what a look at the directory found.
type Update struct {
	// Events are those since the last Update, in order.
	Events []Event
	// Names are in order, and are given only by [Watch].
	Names []NameState
	// Tasks are the open ones, as tasks --everyone lists them.
	Tasks []Task
	// Err says what could not be read. The rest is still good.
	Err error
}

// Past returns the last events that q selects.
func Past(dir registry.Dir, q Query) Update { return newFeed(dir).begin(q) }

// Follow is like [Past], and then goes on with each event as it happens, until
// show fails, q.Until passes or ctx ends.
func Follow(ctx context.Context, dir registry.Dir, q Query, show func(Update) error) error {
	return newFeed(dir).follow(ctx, q, show)
}

// Watch is like [Follow], and also says how the names stand whenever that may
// have changed. Its first Update comes quickly, and may lack the newest tasks.
func Watch(ctx context.Context, dir registry.Dir, q Query, show func(Update) error) error {
	f := newFeed(dir)
	f.withNames = true
	return f.follow(ctx, q, show)
}

type feed struct {
	dir     registry.Dir
	mailbox *mailbox.Mailbox
	ledger  *ledger.Ledger
	// withNames says that Names are wanted, and live that the past has been read.
	withNames, live bool

	names map[string]*name
	// owners has the name that each file or folder of the directory belongs to.
	owners map[string]*name
	// event is the number of the ledger's last event that has been read.
	event  int64
	tasks  []Task
	groups []registry.Group
	// due is when the first of tasks expires, or its lease lapses.
	due time.Time

	// These are nil unless f follows.
	watches *watch.Set
	holders *local.Holders
}

func newFeed(dir registry.Dir) *feed {
	m := mailbox.Open(dir, registry.Shell)
	return &feed{dir: dir, mailbox: m, ledger: m.Ledger(), names: map[string]*name{}, owners: map[string]*name{}}
}

// begin goes to the end of every source, and returns what led up to that.
func (f *feed) begin(q Query) (u Update) {
	var runs []Event
	errs := []error{f.list()}
	for _, n := range f.sorted() {
		f.watchName(n)
		runs = append(runs, f.holder(n)...)
		errs = append(errs, f.inspect(n, n.skipMail()))
	}
	var stale, err error
	if !f.withNames { // Sync may have much to catch up with. top draws first, and syncs in its next look.
		stale = f.ledger.SyncAll()
	}
	f.event, err = f.ledger.LatestEvent()
	errs = append(errs, err, f.readTasks(stale))
	past, err := f.past(q, runs)
	f.live = true
	return f.update(past, append(errs, err))
}

// leastPause is the time between two looks at a busy directory, at least.
const leastPause = 50 * time.Millisecond

func (f *feed) follow(ctx context.Context, q Query, show func(Update) error) error {
	f.watches, f.holders = watch.NewSet(), local.WatchHolders(f.dir)
	defer f.watches.Close()
	defer f.holders.Close()
	if err := show(f.begin(q)); err != nil {
		return err
	}
	for changes := (watch.Changes{Unknown: true}); ctx.Err() == nil; {
		began := time.Now()
		u := f.look(changes)
		pause := max(leastPause, 2*time.Since(began))
		u.Events = slices.DeleteFunc(u.Events, func(e Event) bool { return !q.selects(e) })
		if err := show(u); err != nil || !q.Until.IsZero() && began.After(q.Until) {
			return err
		}
		changes = f.watches.Next(ctx, pause, f.nextLook(q.Until), f.holders.Spec().Also, f.matters)
	}
	return nil
}

// matters leaves out the daemons' logs, the ledger's locks, and the neighbours of a directory that
// has been missing.
func (f *feed) matters(path string) bool {
	if strings.HasPrefix(path, f.dir.Ledger()+"/") {
		return path == f.ledger.Path()
	}
	return f.leadsHere(path) || strings.HasPrefix(path, string(f.dir)+"/") && filepath.Ext(path) != ".log"
}

// leadsHere reports whether path is the directory, or one of its ancestors.
func (f *feed) leadsHere(path string) bool { return strings.HasPrefix(string(f.dir)+"/", path+"/") }

// look reads what changes may have changed.
func (f *feed) look(changes watch.Changes) Update {
	for path := range changes.Paths {
		changes.Unknown = changes.Unknown || f.leadsHere(path)
	}
	stale, unowned := f.stale(changes)
	var errs []error
	if unowned || changes.Unknown {
		before := maps.Clone(f.names)
		errs = append(errs, f.list())
		for key, n := range f.names {
			stale[n] = stale[n] || before[key] == nil
		}
	}
	var events []Event
	var changed []string
	for _, n := range f.sorted() {
		if !stale[n] {
			continue
		}
		f.watchName(n)
		arrived, err := n.mail()
		changed = append(changed, n.Name)
		events = slices.Concat(events, f.holder(n), arrived)
		errs = append(errs, f.inspect(n, err))
	}
	notSynced := f.ledger.Sync(changed...)
	for _, g := range f.groups {
		notSynced = cmp.Or(notSynced, f.ledger.SyncPool(g.Name))
	}
	moves, err := f.ledger.ChangesAfter(f.event)
	for _, c := range moves {
		if f.event = c.Event; !c.Stored {
			events = append(events, moved(c))
		}
	}
	errs = append(errs, err, f.readTasks(notSynced), f.explain(events))
	return f.update(InOrder(events), errs)
}

// stale returns the names to read again, and whether there may be new ones.
func (f *feed) stale(changes watch.Changes) (stale map[*name]bool, unowned bool) {
	stale = map[*name]bool{}
	for path := range changes.Paths {
		if n := cmp.Or(f.owners[path], f.owners[filepath.Dir(path)]); n != nil {
			stale[n] = true
		} else if path != f.ledger.Path() {
			unowned = true
		}
	}
	for _, n := range f.names {
		due := !n.again.IsZero() && !time.Now().Before(n.again)
		stale[n] = stale[n] || changes.Unknown || due || changes.Also && n.Running && !f.running(n.Name)
	}
	return stale, unowned
}

// list adds the names that are new, and reads the groups.
func (f *feed) list() error {
	f.watch(string(f.dir), f.dir.Ledger())
	peers, err := f.dir.Peers()
	found := append(f.dir.KnownNames(), f.dir.InboxNames()...)
	for _, peer := range peers {
		found = append(found, peer.Name)
	}
	for _, key := range found {
		if f.names[key] != nil {
			continue
		}
		n := &name{NameState: NameState{Name: key}, inbox: store.Open(f.dir.Inbox(key))}
		f.names[key] = n
		stem := strings.TrimSuffix(f.dir.Socket(key), "sock")
		for _, path := range append(f.folders(n), n.inbox.Path(), stem+"sock", stem+"json", stem+"lock") {
			f.owners[path] = n
		}
	}
	return cmp.Or(err, f.readGroups())
}

func (f *feed) readGroups() (err error) {
	// A group's folder is watched before its members are read.
	all := filepath.Dir(f.dir.GroupFolder("any"))
	f.watch(all)
	folders, _ := os.ReadDir(all) // Groups reports any error
	for _, folder := range folders {
		f.watch(filepath.Join(all, folder.Name()))
	}
	f.groups, err = f.dir.Groups()
	return err
}

func (f *feed) folders(n *name) []string {
	return []string{f.dir.State(n.Name), n.inbox.WatchSpec().Dirs[1]}
}

func (f *feed) watchName(n *name) { f.watch(f.folders(n)...) }

func (f *feed) watch(dirs ...string) {
	for _, dir := range dirs {
		if f.watches != nil {
			f.watches.Add(dir)
		}
	}
}

func (f *feed) running(name string) bool {
	if f.holders == nil {
		return !registry.IsDead(f.dir.Probe(name))
	}
	return f.holders.Running(name)
}

// inspect completes n, given the error of reading its Inbox. It returns an error
// only if there is no NameState to show it in.
func (f *feed) inspect(n *name, err error) error {
	n.Trouble, n.again = "", time.Time{}
	if err == nil && f.withNames {
		err = f.work(n)
	}
	if err == nil {
		return nil
	}
	if n.Trouble, n.again = "its Inbox cannot be read: "+err.Error(), time.Now().Add(askAgain); f.withNames {
		return nil
	}
	return fmt.Errorf("%q: %s", n.Name, n.Trouble)
}

// readTasks reads the open tasks. stale is the error of the Sync that came before.
func (f *feed) readTasks(stale error) (err error) {
	f.due, _ = f.ledger.NextDue("", time.Now().Add(-leastPause)) // The listing reports the ledger's trouble.
	if !f.withNames {
		return stale
	}
	f.tasks, err = listTasks(f.mailbox, ledger.Query{}, stale)
	return err
}

// nextLook returns the first time at which something happens with no file to
// show for it, or else limit.
func (f *feed) nextLook(limit time.Time) time.Time {
	times := []time.Time{limit, f.due}
	for _, n := range f.names {
		times = append(times, n.again)
	}
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

func (f *feed) sorted() []*name {
	return slices.SortedFunc(maps.Values(f.names), func(a, b *name) int { return strings.Compare(a.Name, b.Name) })
}

func (f *feed) update(events []Event, errs []error) Update {
	u := Update{Events: events, Tasks: f.tasks, Err: cmp.Or(errs...)}
	for _, n := range f.sorted() {
		if !f.withNames || n.gone {
			continue
		}
		s := n.NameState
		for _, g := range f.groups {
			if g.Has(n.Name) {
				s.Groups = append(s.Groups, g.Name)
			}
		}
		u.Names = append(u.Names, s)
	}
	return u
}
