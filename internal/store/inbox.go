// Package store is the Inbox on disk: a log of Handoffs with one kind of
// writer and any number of independent readers, in any number of processes.
//
// A record is written once and never changed. The Inbox file, which pi-xfer
// reads too, is the log's newest segment. Taking from it seals it, by renaming
// it into the sibling folder PATH.d. Readers record their progress in that
// folder as marks, and retention deletes whole segments that every reader has
// finished. Summaries and an index, which can be rebuilt, spare readers the
// history. docs/internals/formats.md describes each file.
package store

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// The files of the sibling folder. Locking the folder itself excludes appends
// and seals.
const (
	headFile       = "head.json"
	oldestFile     = "oldest.json"
	checkpointFile = "checkpoint.json"
	handlersFile   = "handlers.json"
	guestFile      = "guest.json"
	refusedFile    = "refused.json"
	idFile         = "id"
	indexFile      = "index"
	packFolder     = "packed"
	damagedFile    = "damaged"
	takeLock       = "take.lock"
	oldestLock     = "oldest.lock"

	// These follow a segment's number.
	segmentSuffix = ".jsonl"
	takenSuffix   = ".taken"
	handledSuffix = ".handled"
	// This follows one of those.
	summarySuffix = "-summary"
)

// An Inbox is the files at one path. It holds nothing open, and is safe for
// concurrent use.
type Inbox struct {
	path   string
	folder string
	fs     durable.FS
	// passedOver says that a Take left a record to another process's taker.
	passedOver atomic.Bool
}

// Open returns the Inbox at path, which need not exist yet.
func Open(path string) *Inbox {
	return &Inbox{path: path, folder: path + ".d"}
}

// OpenOn is like [Open], for a test that has a disk of its own.
func OpenOn(path string, fs durable.FS) *Inbox {
	return &Inbox{path: path, folder: path + ".d", fs: fs}
}

// Path returns the path of the Inbox file.
func (in *Inbox) Path() string { return in.path }

// Exists reports whether anything was ever stored at the Inbox's path.
func (in *Inbox) Exists() bool { return durable.Exists(in.path) || durable.Exists(in.folder) }

// A Pos is a place in the log. It stays valid when its segment is sealed. The
// zero Pos is before every record.
type Pos struct {
	Segment int   `json:"segment"`
	Offset  int64 `json:"offset"`
}

// Compare orders positions by arrival.
func (p Pos) Compare(q Pos) int {
	return cmp.Or(cmp.Compare(p.Segment, q.Segment), cmp.Compare(p.Offset, q.Offset))
}

func (in *Inbox) file(name string) string { return filepath.Join(in.folder, name) }

func segmentName(segment int, suffix string) string { return fmt.Sprintf("%08d%s", segment, suffix) }

func (in *Inbox) segmentFile(segment int, suffix string) string {
	return in.file(segmentName(segment, suffix))
}

// segments lists, in order, the numbers that have a loose file with one of the suffixes.
func (in *Inbox) segments(suffixes ...string) ([]int, error) { return numbered(in.folder, suffixes...) }

func numbered(dir string, suffixes ...string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		suffix := filepath.Ext(entry.Name())
		if n, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), suffix)); err == nil && slices.Contains(suffixes, suffix) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), durable.IgnoreMissing(err)
}

// lock creates the sibling folder if need be, and locks it with take.
func (in *Inbox) lock(take func(dir string) (*durable.Lock, error)) (*durable.Lock, error) {
	lock, err := take(in.folder)
	if !errors.Is(err, fs.ErrNotExist) {
		return lock, err
	}
	if err := in.fs.MkdirAll(in.folder); err != nil {
		return nil, err
	}
	return take(in.folder)
}

// load reads a state file. One that is missing or damaged gives the zero
// value, from which each user of load can rebuild what it needs.
func load[T any](in *Inbox, name string) (T, error) {
	var v, zero T
	f, size, err := openRegular(in.file(name), os.O_RDONLY)
	if err != nil {
		return zero, durable.IgnoreMissing(err)
	}
	defer f.Close()
	data := make([]byte, size)
	if _, err := io.ReadFull(f, data); err != nil || json.Unmarshal(data, &v) != nil {
		return zero, err
	}
	return v, nil
}

// readHeader parses the first line of f as JSON, and returns its length too. Both
// are zero if f is nil or the line is damaged.
func readHeader[T any](f *os.File) (header T, length int64) {
	var parsed T
	text, err := bufio.NewReader(f).ReadSlice('\n')
	if err != nil || json.Unmarshal(text, &parsed) != nil {
		return header, 0
	}
	return parsed, int64(len(text))
}

func save[T any](in *Inbox, name string, v T) error {
	data, err := wire.Encode(v)
	if err != nil {
		return err
	}
	return in.fs.WriteFile(in.file(name), data, 0o600)
}

// jot is like save, for a file that a power cut may undo or empty.
func jot[T any](in *Inbox, name string, v T) error {
	data, err := wire.Encode(v)
	if err != nil {
		return err
	}
	return durable.Replace(in.file(name), data, 0o600)
}
