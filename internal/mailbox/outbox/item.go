package outbox

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
)

// A State is how far an Item has come.
type State string

// The states. All but Waiting are final.
const (
	Waiting   State = "waiting"
	Delivered State = "delivered"
	Expired   State = "expired"
	Refused   State = "refused"
	// Withdrawn is for a task that was cancelled, or expired, before it could be sent.
	Withdrawn State = "withdrawn"
	// Unknown is for a Handoff that may have reached a peer that would not
	// recognise a second copy.
	Unknown State = "unknown"
)

// An Item is a Handoff in the outbox.
type Item struct {
	V        int             `json:"v"`
	Handoff  handoff.Handoff `json:"handoff"`
	Mesh     bool            `json:"mesh,omitempty"`
	QueuedAt time.Time       `json:"queued_at"`
	Until    time.Time       `json:"until"`

	// These are set only in a link's outbox. Sender is the label that the sender
	// had when it queued the Item.
	Link   string         `json:"link,omitempty"`
	Sender *handoff.Label `json:"sender,omitempty"`
	// Once says that the Item waits for the link, and not for its receiver.
	Once      bool `json:"once,omitempty"`
	IfRunning bool `json:"if_running,omitempty"`
	// Cancels says that it withdraws the task that it is a reply to.
	Cancels bool `json:"cancels,omitempty"`

	State State `json:"state"`
	// Doubt says that an attempt may have arrived.
	Doubt     bool      `json:"doubt,omitempty"`
	LastError string    `json:"last_error,omitempty"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

// To returns the item's target.
func (i *Item) To() handoff.Address {
	return handoff.Address{Name: i.Handoff.To, Route: cmp.Or(handoff.Route(i.Link), transport.RouteOf(i.Mesh))}
}

// A Folder is where a name's outbox is kept: one file for each Item, which
// moves to the subfolder "ended" when its state is final.
type Folder string

// Of returns name's outbox.
func Of(dir registry.Dir, name string) Folder { return Folder(dir.State(name, "outbox")) }

func (f Folder) ended() Folder { return Folder(filepath.Join(string(f), "ended")) }

func (f Folder) file(id string) string {
	sum := sha256.Sum256([]byte(id))
	return filepath.Join(string(f), hex.EncodeToString(sum[:16])+".json")
}

func (f Folder) has(id string) bool {
	_, err := os.Lstat(f.file(id))
	return err == nil
}

// Find returns the Item with an id, or nil.
func (f Folder) Find(id string) (*Item, error) {
	// An Item reaches the second folder before it leaves the first.
	for _, folder := range []Folder{f.ended(), f, f.ended()} {
		if item, err := readItem(folder.file(id)); !errors.Is(err, fs.ErrNotExist) {
			return item, err
		}
	}
	return nil, nil
}

// List returns every Item, oldest first and without its document. It goes on
// past a file that it cannot read, and reports that in the error.
func (f Folder) List() ([]Item, error) {
	waiting, err1 := f.list()
	ended, err2 := f.ended().list()
	waiting = slices.DeleteFunc(waiting, func(item Item) bool { return f.ended().has(item.Handoff.ID) })
	return byAge(append(waiting, ended...)), errors.Join(err1, err2)
}

func (f Folder) list() ([]Item, error) { return f.listExcept(nil) }

func (f Folder) listExcept(paths map[string]bool) ([]Item, error) {
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var items []Item
	for _, entry := range entries {
		path := filepath.Join(string(f), entry.Name())
		if filepath.Ext(path) != ".json" || paths[path] {
			continue
		}
		item, readErr := readItem(path)
		if readErr == nil {
			item.Handoff.Document = ""
			items = append(items, *item)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	return byAge(items), err
}

func byAge(items []Item) []Item {
	slices.SortFunc(items, func(a, b Item) int { return a.QueuedAt.Compare(b.QueuedAt) })
	return items
}

var errDamaged = errors.New("damaged")

func readItem(path string) (*Item, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	item := new(Item)
	if err := json.Unmarshal(data, item); err != nil {
		return nil, fmt.Errorf("%s is %w: %w", path, errDamaged, err)
	}
	return item, nil
}

// Stranded returns an error if Items wait in f, whose daemon, name, has stopped.
func (f Folder) Stranded(dir registry.Dir, name string) error {
	if items, _ := f.list(); len(items) > 0 {
		return fmt.Errorf("%d kept Handoffs are stranded, the first for %q, and go out only while this runs: %s", len(items), items[0].To(), dir.Command("up", "--name", name))
	}
	return nil
}
