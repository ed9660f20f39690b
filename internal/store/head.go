package store

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// A head records the segment number of the Inbox file. pi-xfer's take removes that file without telling us, and
// the next file at the same path must not inherit its marks. So Segment is valid only for a file whose first line
// has the hash First. An empty First matches any file, and is saved only for a segment with no marks.
type head struct {
	Segment int    `json:"segment"`
	First   string `json:"first"`
}

// A view is a snapshot of the log. Sealed segments never change, so a view keeps only the Inbox file open.
type view struct {
	in     *Inbox
	stored head     // as saved on disk, which may be out of date
	head   head     // the actual head, as worked out by number
	file   *os.File // the Inbox file, or nil
	size   int64
	// looseOnly leaves out packed segments, which takers and handlers have finished.
	looseOnly bool
	// abort, once closed, makes reading fail.
	abort <-chan struct{}
	// sealed lists, in order, the sealed segments that may exist. Its first entry is 0 and its last is the newest
	// segment. It is nil until a reader finds a segment missing.
	sealed []int
}

func (v *view) end() Pos { return Pos{v.head.Segment, v.size} }

// after returns the start of the next segment. It skips gaps in the numbering: when one Handoff stays pending,
// retention can delete any number of the segments after it.
func (v *view) after(segment int) Pos {
	next := segment + 1
	if next < v.head.Segment && v.inGap(next) {
		i, _ := slices.BinarySearch(v.sealed, next)
		next = v.sealed[i]
	}
	return Pos{Segment: next}
}

// before returns the number of the previous segment, or 0 if there is none.
func (v *view) before(segment int) int {
	previous := segment - 1
	if previous > 0 && v.inGap(previous) {
		i, _ := slices.BinarySearch(v.sealed, segment)
		previous = v.sealed[i-1]
	}
	return previous
}

// inGap reports whether a sealed segment is missing, and if so fills v.sealed.
// If the folder cannot be listed it reports false, so that every number is tried.
func (v *view) inGap(segment int) bool {
	if durable.Exists(v.in.segmentFile(segment, segmentSuffix)) || (!v.looseOnly && durable.Exists(v.in.packFile(segment))) {
		return false
	}
	if v.sealed != nil {
		return true
	}
	sealed, err := v.in.segments(segmentSuffix)
	if err == nil && !v.looseOnly {
		var packed []int
		packed, err = v.in.mayBePacked()
		sealed = append(sealed, packed...)
	}
	if err == nil {
		v.sealed = slices.Sorted(slices.Values(append(sealed, 0, v.head.Segment)))
	}
	return err == nil
}

func (v *view) close() {
	if v.file != nil {
		v.file.Close()
	}
}

// view returns the log as it is now. It waits for any append in progress, so
// that it shows only what is synced, and it creates nothing.
func (in *Inbox) view() (*view, error) {
	lock, err := durable.LockDir(in.folder)
	if errors.Is(err, fs.ErrNotExist) {
		// With no folder there is no Writer to wait for. If one has made the folder
		// meanwhile, look again under the lock.
		v, err := in.viewLocked()
		if err != nil || !durable.Exists(in.folder) {
			return v, err
		}
		v.close()
		return in.view()
	}
	if err != nil {
		return nil, err
	}
	defer lock.Unlock()
	return in.viewLocked()
}

func (in *Inbox) viewLocked() (*view, error) {
	v := &view{in: in}
	var err error
	if v.stored, err = load[head](in, headFile); err != nil {
		return nil, err
	}
	if v.file, v.size, err = openRegular(in.path, os.O_RDONLY); durable.IgnoreMissing(err) != nil {
		return nil, err
	}
	if err := v.number(); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// number sets v.head from the saved head and the files that exist.
func (v *view) number() error {
	first, err := fingerprint(v.file)
	if err != nil {
		return err
	}
	v.head = head{Segment: v.stored.Segment, First: first}
	if v.stored.Segment == 0 {
		// With no head on disk, any number that was never used will do.
		loose, looseErr := v.in.segments(partSuffixes[:]...)
		packed, packErr := v.in.mayBePacked()
		first, oldestErr := load[oldest](v.in, oldestFile)
		if err := cmp.Or(looseErr, packErr, oldestErr); err != nil {
			return err
		}
		v.head.Segment = slices.Max(slices.Concat(loose, packed, []int{first.Segment})) + 1
	}
	if v.stored.First != "" && v.stored.First != first {
		v.head.Segment++
	}
	for durable.Exists(v.in.segmentFile(v.head.Segment, segmentSuffix)) {
		v.head.Segment++
	}
	return nil
}

// fingerprint hashes the first line of f, or its first 4 KiB if that is less.
func fingerprint(f *os.File) (string, error) {
	if f == nil {
		return "", nil
	}
	buf := make([]byte, 4096)
	n, err := f.ReadAt(buf, 0)
	if n == 0 || err != nil && !errors.Is(err, io.EOF) {
		return "", ignoreEOF(err)
	}
	line, _, _ := bytes.Cut(bytes.TrimLeft(buf[:n], "\r\n"), []byte("\n"))
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:16]), nil
}

// seal moves the Inbox file into the folder, if it is still the file that v opened. It reports whether that file
// ends up sealed, by this call or by another.
func (v *view) seal() (bool, error) {
	in := v.in
	lock, err := in.lock(durable.LockDir)
	if err != nil {
		return false, err
	}
	defer lock.Unlock()
	now, err := in.viewLocked()
	if err != nil {
		return false, err
	}
	defer now.close()
	sealed := in.segmentFile(v.head.Segment, segmentSuffix)
	if now.head.Segment != v.head.Segment || !sameFile(v.file, in.path) {
		return sameFile(v.file, sealed), nil
	}
	if now.stored != now.head {
		if err := save(in, headFile, now.head); err != nil {
			return false, err
		}
	}
	return true, in.fs.Rename(in.path, sealed)
}

// openRegular opens a file of the Inbox, and returns its size too. An Inbox may be in a workspace that an agent
// controls, so openRegular refuses a symbolic link and does not block on a FIFO.
func openRegular(path string, flag int) (*os.File, int64, error) {
	f, err := os.OpenFile(path, flag|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if errors.Is(err, syscall.ELOOP) {
		return nil, 0, fmt.Errorf("%s is a symbolic link, not a regular file", path)
	}
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

func sameFile(f *os.File, path string) bool {
	held, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(path)
	return err == nil && os.SameFile(held, named)
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
