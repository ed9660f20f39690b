package view

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/local"
)

// An Update is the result of reading the directory once.
type Update struct {
	// Events are the events since the last Update, in order.
	Events []Event
	// Names has the local names, sorted, and then the names across links. Only [Watch] sets it.
	Names []NameState
	// Tasks are the tasks that are open, ready to land or recently failed, sorted by section. Only [Watch] sets it.
	Tasks []Task
	// Err says what could not be read. The other fields are still valid.
	Err error
}

// Past returns the last events that q selects.
func Past(dir registry.Dir, q Query) Update { return newFeed(dir).begin(q) }

// Follow calls show with the result of [Past], and then with new events as they happen. It blocks until show
// returns an error, q.Until passes or ctx ends.
func Follow(ctx context.Context, dir registry.Dir, q Query, show func(Update) error) error {
	return newFeed(dir).follow(ctx, q, show)
}

// Watch is like [Follow], and also reports the state of the names and tasks whenever that may have changed. Its
// first Update comes quickly, and may lack the newest tasks.
func Watch(ctx context.Context, dir registry.Dir, q Query, show func(Update) error) error {
	f := newFeed(dir)
	f.withNames = true
	return f.follow(ctx, q, show)
}

// A feed reads a whole directory for the commands top and log. It stores nothing of its own and takes no mail.
// Handoffs come from the Inboxes, and everything else from the ledger and the registry.
type feed struct {
	dir     registry.Dir
	mailbox *mailbox.Mailbox
	ledger  *ledger.Ledger
	// withNames is true if each Update needs Names and Tasks.
	withNames bool
	// live is true once the past events have been read.
	live bool

	names  []*name // sorted
	groups []registry.Group
	// far has the names across links. No local file changes when they do, so they are read
	// again at the time farAgain.
	far      []NameState
	farAgain time.Time
	// event is the number of the ledger's last event that has been read.
	event int64
	// looked is when the ledger was last read.
	looked time.Time

	// These are nil unless follow is running.
	watches *watch.Set
	holders *local.Holders
}

func newFeed(dir registry.Dir) *feed {
	m := mailbox.Open(dir, registry.Shell)
	return &feed{dir: dir, mailbox: m, ledger: m.Ledger()}
}

// begin moves f to the end of every Inbox and of the ledger, and returns the last past events that q selects.
func (f *feed) begin(q Query) Update {
	runs, _, namesErr := f.readNames(watch.Changes{Unknown: true})
	var syncErr, ledgerErr error
	if !f.withNames { // Sync may be slow, so top draws first and syncs in its next look.
		syncErr = f.ledger.SyncAll()
	}
	f.event, ledgerErr = f.ledger.LatestEvent()
	past, err := f.past(q, runs)
	f.live = true
	return f.update(past, cmp.Or(namesErr, ledgerErr, err), syncErr)
}

// leastPause is the shortest time between two looks at a busy directory.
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
		if err := show(u); err != nil || (!q.Until.IsZero() && began.After(q.Until)) {
			return err
		}
		changes = f.watches.Next(ctx, pause, watch.Earliest(q.Until, f.nextLook(began)), f.holders.Spec().Also, f.matters)
	}
	return nil
}

// nextLook returns when to look again even if no file changes, or the zero time for
// never. last is when the previous look began.
func (f *feed) nextLook(last time.Time) time.Time {
	next, _ := f.ledger.NextDue("", last.Add(-leastPause)) // look reports the ledger's errors.
	for _, n := range f.names {
		next = watch.Earliest(next, n.again)
	}
	return watch.Earliest(next, f.farAgain)
}

// matters reports whether a change to path should trigger a look. It ignores the daemons' logs and the ledger's
// locks. It also ignores files beside the directory, whose changes are seen if the directory has been missing.
func (f *feed) matters(path string) bool {
	if strings.HasPrefix(path, f.dir.Ledger()+"/") {
		return path == f.ledger.Path()
	}
	return f.leadsHere(path) || (strings.HasPrefix(path, string(f.dir)+"/") && filepath.Ext(path) != ".log")
}

// leadsHere reports whether path is the directory, or one of its ancestors.
func (f *feed) leadsHere(path string) bool { return strings.HasPrefix(string(f.dir)+"/", path+"/") }

// look returns what has happened since the previous look.
func (f *feed) look(changes watch.Changes) Update {
	events, changed, namesErr := f.readNames(changes)
	syncErr := f.ledger.Sync(changed...)
	for _, g := range f.groups {
		syncErr = cmp.Or(syncErr, f.ledger.SyncPool(g.Name))
	}
	var since time.Time
	if latest, err := f.ledger.LatestEvent(); err == nil && latest < f.event { // The ledger was rebuilt or replaced.
		f.event, since = 0, f.looked
	}
	f.readFar()
	f.looked = time.Now().Truncate(time.Millisecond)
	moves, err := f.ledger.ChangesAfter(f.event)
	for _, c := range moves {
		f.event = c.Event
		if !c.Stored && !c.At.Before(since) {
			events = append(events, moved(c))
		}
	}
	err = cmp.Or(namesErr, err, f.explain(events))
	return f.update(InOrder(events), err, syncErr)
}

// readNames reads the names that are new or may have changed. It returns their new events,
// and the names that it read.
func (f *feed) readNames(changes watch.Changes) (events []Event, changed []string, err error) {
	touched := map[string]bool{}
	for path := range changes.Paths {
		touched[path], touched[filepath.Dir(path)] = true, true
		changes.Unknown = changes.Unknown || f.leadsHere(path)
	}
	err = cmp.Or(f.addNames(), f.readGroups())
	for _, n := range f.names {
		written := slices.ContainsFunc(n.paths, func(path string) bool { return touched[path] })
		due := !n.again.IsZero() && !time.Now().Before(n.again)
		killed := changes.Also && n.Running && !f.running(n.Name)
		if !changes.Unknown && !written && !due && !killed {
			continue
		}
		f.watch(f.folders(n)...)
		arrived, unread := n.mail(f.live)
		events = append(events, f.holder(n)...)
		events = append(events, arrived...)
		changed = append(changed, n.Name)
		err = cmp.Or(err, f.inspect(n, unread))
	}
	return events, changed, err
}

// addNames adds the names that f has not seen before, and marks each to be read at once.
func (f *feed) addNames() error {
	f.watch(string(f.dir), f.dir.Ledger())
	found, err := Names(f.dir)
	for _, key := range found {
		i, known := slices.BinarySearchFunc(f.names, key, func(n *name, key string) int { return strings.Compare(n.Name, key) })
		if known {
			continue
		}
		n := &name{NameState: NameState{Name: key}, inbox: store.Open(f.dir.Inbox(key)), again: time.Now()}
		stem := strings.TrimSuffix(f.dir.Socket(key), "sock")
		n.paths = append(f.folders(n), n.inbox.Path(), stem+"sock", stem+"json", stem+"lock")
		f.names = slices.Insert(f.names, i, n)
	}
	return err
}

func (f *feed) readGroups() (err error) {
	// Watch a group's folder before reading its members, so that no change is missed.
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

// inspect fills in the rest of n. err is the error from reading n's Inbox, if any. An error is shown in n.Trouble,
// so inspect returns it only if f does not report Names.
func (f *feed) inspect(n *name, err error) error {
	n.Trouble, n.again = "", time.Time{}
	if err == nil && f.withNames {
		err = f.work(n)
	}
	if err == nil {
		return nil
	}
	n.Trouble, n.again = "its Inbox cannot be read: "+err.Error(), time.Now().Add(askAgain)
	if f.withNames {
		return nil
	}
	return fmt.Errorf("%q: %s", n.Name, n.Trouble)
}

// update returns the Update for events. err is the error from reading the events, and syncErr is the error
// from the Sync before that.
func (f *feed) update(events []Event, err, syncErr error) Update {
	if !f.withNames {
		return Update{Events: events, Err: cmp.Or(err, syncErr)}
	}
	tasks, tasksErr := listTasks(f.mailbox, ledger.Query{Unfinished: true}, syncErr)
	u := Update{Events: events, Tasks: tasks, Err: cmp.Or(err, tasksErr)}
	for _, n := range f.names {
		if n.gone {
			continue
		}
		s := n.NameState
		if slices.ContainsFunc(tasks, func(t Task) bool { return t.Approval != nil && t.To == n.Name }) {
			s.Activity = string(activity.NeedsApproval)
		}
		for _, g := range f.groups {
			if g.Has(n.Name) {
				s.Groups = append(s.Groups, g.Name)
			}
		}
		u.Names = append(u.Names, s)
	}
	u.Names = append(u.Names, f.far...)
	return u
}
