// Package upgrade imports the task state of format versions 1 and 2 into the ledger. It is the only code that knows
// those formats. Start with [Importer.Import].
//
// Version 1 has only Inboxes and each name's outbox. Version 2 adds a log for each task, keys, forwards, pools, the
// outboxes of links, and saved patches.
package upgrade

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// Importer is the [ledger.Importer] of a directory.
type Importer struct {
	Dir registry.Dir
	FS  durable.FS
}

// Open returns the ledger of dir, which imports any earlier format when it is first used.
func Open(dir registry.Dir) *ledger.Ledger { return ledger.Open(dir, Importer{Dir: dir}) }

// These files and folders are in each name's state folder.
const (
	cursorFile     = "tasks.json"
	runsFile       = "runs.json"
	outboxFolder   = "outbox"
	forwardsFolder = "forwards"
	patchesFolder  = "patches"
)

func (i Importer) tasksFolder() string { return filepath.Join(string(i.Dir), "tasks") }

func (i Importer) queue(group string) string {
	return filepath.Join(i.Dir.GroupFolder(group), "queue.jsonl")
}

func (i Importer) names() []string {
	return slices.Compact(slices.Sorted(slices.Values(append(i.Dir.KnownNames(), i.Dir.InboxNames()...))))
}

// checkNoneRuns returns an error if a daemon or link of an earlier release still runs in the directory. The
// error names each of them.
func (i Importer) checkNoneRuns() error {
	var steps []string
	peers, err := i.Dir.Peers()
	for _, peer := range peers {
		if m := peer.Metadata; m.Can(registry.CanReplyTo) && m.PeerKind() == registry.KindAdapterd && !m.Can(registry.CanLedger) && !registry.IsDead(peer.Probe()) {
			steps = append(steps, fmt.Sprintf("restart the daemon or agent %q (pid %d)", peer.Name, m.PID))
		}
	}
	for _, link := range i.Dir.Links() { // Only an old link can hold its lock, as a new one opens the ledger first.
		if durable.IsLocked(i.Dir.Link(link, "lock")) {
			steps = append(steps, fmt.Sprintf("restart the link %s with: %s", link, i.Dir.Command("link", "down", link)))
		}
	}
	if steps != nil {
		return fmt.Errorf("the tasks cannot be upgraded while an earlier release runs here; messages are still stored; %s", strings.Join(steps, "; and "))
	}
	return err
}

// Import implements [ledger.Importer].
func (i Importer) Import(b *ledger.Builder) error {
	if err := i.checkNoneRuns(); err != nil {
		return err
	}
	r := &reader{Importer: i, b: b, tasks: map[task.Key]*oldTask{}, records: map[recordKey]record{}}
	r.folders = append(r.list(b.Old()), i.tasksFolder())
	for _, name := range i.names() {
		r.readInbox(name)
	}
	r.readLogs()
	r.readKeys()
	for _, name := range i.names() {
		r.readForwards(name)
	}
	r.addTasks()
	for _, name := range i.names() {
		r.addOutbox(ledger.NameQueue(name), i.Dir.State(name, outboxFolder))
		r.addRuns(name)
	}
	for _, link := range i.Dir.Links() {
		r.addOutbox(ledger.LinkQueue(link), i.Dir.Link(link, outboxFolder))
	}
	r.addPools()
	if r.err != nil {
		return fmt.Errorf("the tasks of the earlier release cannot be imported, and are unchanged: %w", r.err)
	}
	return nil
}

// Commit implements [ledger.Importer].
func (i Importer) Commit(old string) error {
	if err := i.checkNoneRuns(); err != nil {
		return err
	}
	if err := durable.IgnoreMissing(i.FS.Rename(i.tasksFolder(), filepath.Join(old, handoff.NewID()))); err != nil {
		return err
	}
	return i.Dir.MarkLedger(i.FS)
}

// Retire implements [ledger.Importer].
func (i Importer) Retire() error {
	var paths []string
	for _, name := range i.names() {
		for _, file := range []string{cursorFile, "tasks.lock", runsFile, outboxFolder, forwardsFolder, forwardsFolder + ".pruned", patchesFolder, "swept"} {
			paths = append(paths, i.Dir.State(name, file))
		}
	}
	for _, link := range i.Dir.Links() {
		paths = append(paths, i.Dir.Link(link, outboxFolder))
	}
	groups, err := i.Dir.Groups()
	for _, g := range groups {
		paths = append(paths, i.queue(g.Name), i.queue(g.Name)+".d")
	}
	for _, path := range paths {
		err = cmp.Or(err, os.RemoveAll(path))
	}
	return err
}

// A reader holds the state of one import. It remembers the first error.
type reader struct {
	Importer
	b   *ledger.Builder
	err error
	// folders are the old "tasks" folders to read. There is more than one only if an earlier import was killed.
	folders []string
	tasks   map[task.Key]*oldTask
	records map[recordKey]record
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, durable.IgnoreMissing(err)) }

// list returns the paths in a folder, which may be missing.
func (r *reader) list(folder ...string) (paths []string) {
	entries, err := os.ReadDir(filepath.Join(folder...))
	r.fail(err)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), durable.StagedPrefix) {
			paths = append(paths, filepath.Join(filepath.Join(folder...), entry.Name()))
		}
	}
	return paths
}

// read returns the content of a file, or nil if the file is missing.
func (r *reader) read(path ...string) []byte {
	data, err := os.ReadFile(filepath.Join(path...))
	r.fail(err)
	return data
}

// hash returns the first size bytes of the hash by which version 2 names a file.
func hash(size int, fields ...string) string {
	sum := sha256.Sum256(handoff.Netstrings(fields...))
	return hex.EncodeToString(sum[:size])
}
