package store

import (
	"sort"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// oldest lets readers skip history: every record before this segment is taken. It may
// be behind the truth, but never ahead of it.
type oldest struct {
	Segment int `json:"segment"`
}

// A takenSet is what is taken in one segment, as far as its marks were read.
type takenSet struct {
	runs
	in      *Inbox
	segment int
	read    int64
}

func (in *Inbox) takenIn(segment int) (*takenSet, error) {
	s, read, err := in.readSummary(segment, takenSuffix)
	return &takenSet{runs: s.Taken, in: in, segment: segment, read: read}, err
}

// refresh reads the marks that have been added since.
func (t *takenSet) refresh() error {
	p, err := t.in.openMarks(t.segment, takenSuffix)
	if p == nil {
		return err
	}
	defer p.close()
	t.read, err = readMarks(p, t.read, func(m Mark) { t.set(m.Offset, m.End, m.Op == Taken) })
	return err
}

// untaken calls visit for each segment that may hold a pending record at or
// after a position, with the offset to start from. From then on v leaves out
// the packs, which hold nothing pending.
func (v *view) untaken(after Pos, visit func(from Pos, taken *takenSet) error) error {
	first, err := load[oldest](v.in, oldestFile)
	if err != nil {
		return err
	}
	v.looseOnly = true
	from := after
	if first.Segment > after.Segment {
		from = Pos{Segment: first.Segment}
	}
	for ; from.Segment <= v.head.Segment; from = v.after(from.Segment) {
		taken, err := v.in.takenIn(from.Segment)
		if err != nil {
			return err
		}
		if err := visit(from, taken); err != nil {
			return ignoreStop(err)
		}
	}
	return nil
}

// pendingLines calls visit for each line at or after a position that is neither
// blank nor taken, with what is taken in its segment.
func (v *view) pendingLines(after Pos, visit func(line, *takenSet) error) error {
	return v.untaken(after, func(from Pos, taken *takenSet) error {
		return v.lines(from, taken, func(l line) error { return visit(l, taken) })
	})
}

// Pending reports whether the record at pos is pending. A deleted record is not.
func (in *Inbox) Pending(pos Pos) (bool, error) {
	v, err := in.view()
	if err != nil {
		return false, err
	}
	defer v.close()
	v.looseOnly = true
	taken, err := in.takenIn(pos.Segment)
	if err != nil {
		return false, err
	}
	gaps, err := v.gaps(taken)
	return gaps.has(pos.Offset), err
}

// A Range is the part of one segment from From up to To.
type Range struct{ From, To Pos }

// Ranges are in order, and do not overlap.
type Ranges []Range

// Has reports whether one of the ranges includes pos.
func (r Ranges) Has(pos Pos) bool {
	i := sort.Search(len(r), func(i int) bool { return r[i].To.Compare(pos) > 0 })
	return i < len(r) && r[i].From.Compare(pos) <= 0
}

// PendingRanges returns the parts of the log that are not taken, and the log's end. It
// reads no record, so it is quick however much is pending.
func (in *Inbox) PendingRanges() (pending Ranges, end Pos, err error) {
	v, err := in.view()
	if err != nil {
		return nil, end, err
	}
	defer v.close()
	pending, err = v.pendingRanges()
	return pending, v.end(), err
}

func (v *view) pendingRanges() (pending Ranges, err error) {
	err = v.untaken(Pos{}, func(from Pos, taken *takenSet) error {
		gaps, err := v.gaps(taken)
		for _, gap := range gaps {
			pending = append(pending, Range{Pos{from.Segment, gap.From}, Pos{from.Segment, gap.To}})
		}
		return err
	})
	return pending, err
}

// gaps returns what is not taken in a segment. The marks must be read first,
// since retention deletes them last.
func (v *view) gaps(taken *takenSet) (runs, error) {
	p, err := v.openSegment(taken.segment)
	if p == nil {
		return nil, err
	}
	p.close()
	return taken.gaps(p.size), nil
}

func (v *view) pendingBytes() (total int64, err error) {
	pending, err := v.pendingRanges()
	for _, r := range pending {
		total += r.To.Offset - r.From.Offset
	}
	return total, err
}

// advanceOldest moves the oldest file up to the first segment with a pending
// record. That is only a shortcut, so it gives way to whoever has the lock.
func (in *Inbox) advanceOldest() error {
	lock, err := durable.TryLock(in.file(oldestLock))
	if err != nil {
		return err
	}
	defer lock.Unlock()
	v, err := in.view()
	if err != nil {
		return err
	}
	defer v.close()

	first := oldest{Segment: v.head.Segment}
	err = v.pendingLines(Pos{}, func(l line, _ *takenSet) error {
		first.Segment = l.pos.Segment
		return errStop
	})
	if before, _ := load[oldest](in, oldestFile); err != nil || first.Segment <= before.Segment {
		return err
	}
	return jot(in, oldestFile, first)
}
