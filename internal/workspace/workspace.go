// Package workspace connects tasks to git checkouts. It makes the patch that a Handoff carries, applies the patches
// that arrive, and gives each task of a handler a checkout. Package patch runs git; this package decides which
// patches of a thread to use.
//
// Start reading at take.go for sending changes, at work.go and apply.go for applying them, and at job.go
// for a handler's checkouts.
package workspace

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Workspace manages the patches and checkouts of one name.
type Workspace struct {
	Ledger *ledger.Ledger
	Name   string
}

// These are the names of the files that the ledger keeps with a task. The first five belong to the task's receiver.
// The first three together make up the task's saved work.
const (
	startFile    = "start"    // the state of the checkout when the work began
	replyFile    = "reply"    // the changes since then that may be sent
	withheldFile = "withheld" // the changes that must not be sent
	keptFolder   = "checkout" // a whole checkout, if it has work that no patch can hold
	mergedFile   = "merged"   // the ids of the earlier tasks whose work is part of startFile
	carriedFile  = "carried"  // for the asker: earlier work that was sent with the task, with conflict markers
	includedFile = "included" // for the asker: the pieces of earlier work that are in the task's own patch
	appliedFile  = "applied"  // which of the task's patches were applied in which checkout
)

// loadList and saveList are for a file that has a list of ids.
func (w Workspace) loadList(key task.Key, file string) (ids []string) {
	data, _ := w.Ledger.ReadFile(key, file)
	_ = json.Unmarshal(data, &ids) // Most tasks have no such file.
	return ids
}

func (w Workspace) saveList(key task.Key, file string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	data, _ := json.Marshal(ids)
	return w.Ledger.WriteFile(key, file, data)
}

// A savedPatch is a patch, and the root of the checkout that it describes.
type savedPatch struct {
	root string
	*handoff.Patch
}

// load reads a saved patch from a task's file. It returns the zero savedPatch if the file is missing or damaged.
func (w Workspace) load(key task.Key, file string) savedPatch {
	data, _ := w.Ledger.ReadFile(key, file)
	root, block, _ := strings.Cut(string(data), "\x00")
	if p, err := handoff.ParsePatch(block); err == nil {
		return savedPatch{root, p}
	}
	return savedPatch{}
}

// loadFor is like load, and returns nil unless the patch describes the checkout at root.
func (w Workspace) loadFor(root string, key task.Key, file string) *handoff.Patch {
	if s := w.load(key, file); s.root == root {
		return s.Patch
	}
	return nil
}

func (w Workspace) save(key task.Key, file string, s savedPatch) error {
	return w.Ledger.WriteFile(key, file, []byte(s.root+"\x00"+s.String()))
}

// An application records that the patch of the Handoff with this ID was applied in the checkout at Root.
type application struct{ Root, ID string }

// sentMark is a special ID for an application. It records that a follow-up task was sent from the checkout at Root.
const sentMark = ""

func (w Workspace) applications(key task.Key) (all []application) {
	data, _ := w.Ledger.ReadFile(key, appliedFile)
	_ = json.Unmarshal(data, &all) // Without the file, a patch is merged again.
	return all
}

func (w Workspace) wasApplied(key task.Key, root, id string) bool {
	return slices.Contains(w.applications(key), application{root, id})
}

func (w Workspace) noteApplied(key task.Key, root, id string) error {
	all := w.applications(key)
	if slices.Contains(all, application{root, id}) {
		return nil
	}
	data, _ := json.Marshal(append(all, application{root, id}))
	return w.Ledger.WriteFile(key, appliedFile, data)
}

// AppliedIn returns the root of the checkout in which the task e was last applied. It returns "" if there is none,
// if it is gone, or if it is a handler's clone.
func (w Workspace) AppliedIn(e *store.Entry) string {
	root := w.load(ledger.KeyOf(&e.Record), startFile).root
	// A handler's own checkout may hold another task's work by now.
	if _, err := os.Stat(root); err != nil || isClone(root) {
		return ""
	}
	return root
}

// isClone reports whether root is the folder of a handler's own checkout.
func isClone(root string) bool {
	return strings.HasPrefix(filepath.Base(root), "checkout") && durable.Exists(root+ledger.CheckoutOwnerSuffix)
}

// earlierTask returns the last task before key in its thread that has the same receiver and has the given file. It
// returns the zero Key if there is none.
func (w Workspace) earlierTask(key task.Key, file string) task.Key {
	t, _ := w.Ledger.Get(key)
	if t.Root == t.Number {
		return task.Key{}
	}
	tasks, _ := w.Ledger.ThreadTasks(t)
	for _, other := range slices.Backward(tasks) {
		if other.Sequence < t.Sequence && other.To == t.To && w.load(other.Key, file).Patch != nil {
			return other.Key
		}
	}
	return task.Key{}
}
