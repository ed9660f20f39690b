package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Each take seals a segment, and each of a segment's three files uses at least one disk block, however small it
// is. To save space, small segments that every reader has finished are moved, byte for byte, into one file, called
// a pack. Positions in those segments stay valid. Takers and handlers are done with packed segments, and never
// read packs.
const (
	packSpan   = 16        // a pack covers this many segment numbers, starting at a multiple of it
	packLimit  = 256 << 10 // larger segments waste little, and stay loose
	packSuffix = ".pack"
)

// partSuffixes is the order of a segment's parts in a pack.
var partSuffixes = [3]string{segmentSuffix, takenSuffix, handledSuffix}

// A member is one segment in a pack. A pack's first line lists its members, and their parts follow. If a segment's
// records also exist as a loose file, the loose files take precedence.
type member struct {
	Segment int      `json:"segment"`
	Marked  Time     `json:"marked"` // when it got its last mark
	Sizes   [3]int64 `json:"sizes"`

	content io.ReaderAt // the three parts
}

func (m member) size() int64 { return m.Sizes[0] + m.Sizes[1] + m.Sizes[2] }

func (m member) part(suffix string) *io.SectionReader {
	i, start := slices.Index(partSuffixes[:], suffix), int64(0)
	for _, size := range m.Sizes[:i] {
		start += size
	}
	return io.NewSectionReader(m.content, start, m.Sizes[i])
}

func packStart(segment int) int { return segment - segment%packSpan }

func (in *Inbox) packFile(segment int) string {
	return filepath.Join(in.file(packFolder), segmentName(packStart(segment), packSuffix))
}

// packs lists, in order, the numbers at which packs start.
func (in *Inbox) packs() ([]int, error) {
	if info, err := os.Lstat(in.file(packFolder)); err != nil || !info.IsDir() {
		return nil, durable.IgnoreMissing(err)
	}
	return numbered(in.file(packFolder), packSuffix)
}

// mayBePacked lists, in order, every segment number in the span of an existing pack.
func (in *Inbox) mayBePacked() (segments []int, err error) {
	starts, err := in.packs()
	for _, start := range starts {
		for i := range packSpan {
			segments = append(segments, start+i)
		}
	}
	return segments, err
}

// openPack returns the members of a segment's pack, and the file that the caller
// must close. The file is nil if there is no such pack.
func (in *Inbox) openPack(segment int) (*os.File, map[int]member, error) {
	members := map[int]member{}
	f, _, err := openRegular(in.packFile(segment), os.O_RDONLY)
	if err != nil {
		return nil, members, durable.IgnoreMissing(err)
	}
	listed, start := readHeader[[]member](f) // A damaged pack loses only history, and must not stop readers.
	for _, m := range listed {
		m.content = io.NewSectionReader(f, start, m.size())
		members[m.Segment], start = m, start+m.size()
	}
	return f, members, nil
}

func (in *Inbox) openPacked(segment int, suffix string) (*part, error) {
	f, members, err := in.openPack(segment)
	m, ok := members[segment]
	if !ok {
		f.Close()
		return nil, err
	}
	content := m.part(suffix)
	return &part{ReaderAt: content, size: content.Size(), file: f, packed: true}, nil
}

// writePack replaces the pack that covers segment, or deletes it if members is empty. It sets the file's
// modification time to that of the oldest member, so that retention need not open the pack until that member
// expires.
func (in *Inbox) writePack(segment int, members map[int]member) error {
	path := in.packFile(segment)
	if len(members) == 0 {
		return durable.IgnoreMissing(os.Remove(path))
	}
	if err := in.fs.MkdirAll(in.file(packFolder)); err != nil {
		return err
	}
	if info, err := os.Lstat(in.file(packFolder)); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is not a directory", in.file(packFolder))
	}
	listed := slices.SortedFunc(maps.Values(members), func(a, b member) int { return cmp.Compare(a.Segment, b.Segment) })
	header, err := wire.Encode(listed)
	if err != nil {
		return err
	}
	content := []io.Reader{bytes.NewReader(header)}
	for _, m := range listed {
		content = append(content, io.NewSectionReader(m.content, 0, m.size()))
	}
	if err := in.fs.WriteFrom(path, io.MultiReader(content...), 0o600); err != nil {
		return err
	}
	first := slices.MinFunc(listed, func(a, b member) int { return a.Marked.Compare(b.Marked.Time) })
	return os.Chtimes(path, time.Time{}, first.Marked.Time)
}

// packable reports whether a segment's pack ends before the newest segment.
func packable(segment, newest int) bool { return packStart(segment)+packSpan <= newest }

// pack moves the small, finished segments from start on into their pack. It does nothing if oldestLock is busy.
func (in *Inbox) pack(start int) error {
	lock, err := durable.TryLock(in.file(oldestLock)) // excludes Restore and retention
	if errors.Is(err, durable.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Unlock()
	moved := map[int]member{}
	for segment := start; segment < start+packSpan; segment++ {
		if m, err := in.readFinished(segment); err == nil {
			moved[segment] = m
		} else if !errors.Is(err, errStop) {
			return err
		}
	}
	if len(moved) == 0 {
		return nil
	}
	f, members, err := in.openPack(start)
	if err != nil {
		return err
	}
	defer f.Close()
	maps.Copy(members, moved)
	if err := in.writePack(start, members); err != nil {
		return err
	}
	return in.removeLoose(slices.Collect(maps.Keys(moved))...)
}

// readFinished reads a loose segment for packing. It returns errStop if the segment must stay loose.
func (in *Inbox) readFinished(segment int) (member, error) {
	m := member{Segment: segment, Marked: Time{in.lastMarked(segment)}}
	if info, err := os.Lstat(in.segmentFile(segment, segmentSuffix)); err != nil || info.Size() > packLimit || m.Marked.IsZero() {
		return m, errStop
	}
	// Handlers do not read packs, so a segment stays loose if any handler, even a removed one, may still need it.
	all, err := load[map[string]Subscription](in, handlersFile)
	if err == nil {
		err = in.unfinished(segment, all, true)
	}
	if err != nil {
		return m, err
	}
	var content bytes.Buffer
	for i, suffix := range partSuffixes {
		p, err := in.openLoose(segment, suffix)
		if p != nil {
			m.Sizes[i], err = content.ReadFrom(p.file)
			p.close()
		}
		if err != nil {
			return m, err
		}
	}
	m.content = bytes.NewReader(content.Bytes())
	return m, nil
}

// unpack makes a segment loose again, if it is packed. The caller has oldestLock.
func (in *Inbox) unpack(segment int) error {
	if durable.Exists(in.segmentFile(segment, segmentSuffix)) {
		return nil
	}
	f, members, err := in.openPack(segment)
	if err != nil {
		return err
	}
	defer f.Close()
	m, ok := members[segment]
	if !ok {
		return nil
	}
	// Write the records last, because without their marks they would be pending.
	for _, suffix := range slices.Backward(partSuffixes[:]) {
		if err := in.fs.WriteFrom(in.segmentFile(segment, suffix), m.part(suffix), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// expirePack removes from a pack the members whose last mark is older than cutoff, except those in spared. It
// reports whether it removed any.
func (in *Inbox) expirePack(start int, cutoff time.Time, spared []int) (bool, error) {
	if info, err := os.Lstat(in.packFile(start)); err != nil || !info.ModTime().Before(cutoff) {
		return false, durable.IgnoreMissing(err)
	}
	lock, err := durable.LockFile(in.file(oldestLock))
	if err != nil {
		return false, err
	}
	defer lock.Unlock()
	f, members, err := in.openPack(start)
	if err != nil {
		return false, err
	}
	defer f.Close()
	before := len(members)
	maps.DeleteFunc(members, func(segment int, m member) bool { return m.Marked.Before(cutoff) && !slices.Contains(spared, segment) })
	if len(members) == before && before > 0 {
		return false, nil
	}
	return true, in.writePack(start, members)
}
