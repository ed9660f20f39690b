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

// Each take seals a segment, and each of a segment's three files fills a block
// of the disk however small it is. So small segments that every reader has
// finished are moved, byte for byte, into one file: a pack. Positions in them
// stay valid. Takers and handlers have no more use for them, and never look there.
const (
	packSpan   = 16        // a pack is for this many numbers, from a multiple of it
	packLimit  = 256 << 10 // larger segments waste little, and stay loose
	packSuffix = ".pack"
)

// partSuffixes is the order of a segment's parts in a pack.
var partSuffixes = [3]string{segmentSuffix, takenSuffix, handledSuffix}

// A member is one segment of a pack. A pack's first line lists its members, and
// their parts follow. If a segment's records are also loose, the loose files count.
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
	listed, start := readHeader[[]member](f) // Damage here costs only history, and must not stop readers.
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

// writePack replaces a segment's pack. Its time is that of its oldest member,
// so that retention need not open it until then.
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

// pack moves what it can into the pack that starts at a number.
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

// readFinished reads a loose segment, or returns errStop if it is not to be packed.
func (in *Inbox) readFinished(segment int) (member, error) {
	m := member{Segment: segment, Marked: Time{in.lastMarked(segment)}}
	if info, err := os.Lstat(in.segmentFile(segment, segmentSuffix)); err != nil || info.Size() > packLimit || m.Marked.IsZero() {
		return m, errStop
	}
	// Handlers do not look into packs, so what one may come back to stays loose.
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
	// Records come last: without their marks they would be pending.
	for _, suffix := range slices.Backward(partSuffixes[:]) {
		if err := in.fs.WriteFrom(in.segmentFile(segment, suffix), m.part(suffix), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// expirePack drops the members that were last marked before cutoff, and are not
// spared. It reports whether there were any.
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
