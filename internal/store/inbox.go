// Package store keeps an Inbox on disk. An Inbox is an append-only log of one name's Handoffs. Only a [Writer]
// appends to it, and any number of independent readers, in any number of processes, can read it. Start with
// [Writer.Append] in writer.go and [Inbox.Take] in take.go.
//
// A record is written once and never changed. The log is split into numbered files, called segments. The newest
// segment is the Inbox file, which pi-xfer reads too. Taking a record from the Inbox file seals that file: it is
// renamed into the sibling folder PATH.d, and the next append starts a new one. A record is pending until it is
// taken.
//
// Readers record their progress in PATH.d, in lines called marks. Retention deletes whole segments that every
// reader has finished. Small finished segments are combined into packs, and a segment that is not in a pack is
// called loose. Summaries and an index save readers from reading the whole log; both are caches and can be
// rebuilt. docs/internals/formats.md describes each file.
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

// These are the files in the sibling folder. A lock on the folder itself blocks appends and seals.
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

	// These suffixes follow a segment's number in a file name.
	segmentSuffix = ".jsonl"
	takenSuffix   = ".taken"
	handledSuffix = ".handled"
	// summarySuffix is added after one of the suffixes above.
	summarySuffix = "-summary"
)

// An Inbox gives access to the log that is stored at one path. It keeps no file open, and is safe for concurrent
// use.
type Inbox struct {
	path   string
	folder string
	fs     durable.FS
	// passedOver is true if a Take skipped a record because another process was taking it.
	passedOver atomic.Bool
}

// Open returns the Inbox at path, which need not exist yet.
func Open(path string) *Inbox {
	return &Inbox{path: path, folder: path + ".d"}
}

// OpenOn is like [Open], but writes through fs, so that a test can supply its own disk.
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

// segments returns, in order, the numbers of the segments that have a loose file with one of the suffixes.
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

// lock creates the sibling folder if it is missing, and calls take to lock it.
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

// load reads a JSON state file. If the file is missing or damaged, load returns the zero value. Every caller can
// rebuild what it needs from there.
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

// readHeader parses the first line of f as JSON, and also returns the line's length. Both results are zero if f is
// nil or the line is damaged.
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

// jot is like save, but does not sync. After a power cut the file may have its old content, or be empty.
func jot[T any](in *Inbox, name string, v T) error {
	data, err := wire.Encode(v)
	if err != nil {
		return err
	}
	return durable.Replace(in.file(name), data, 0o600)
}
