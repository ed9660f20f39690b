package store

import (
	"sort"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// oldest lets readers skip old segments: every record before Segment is taken. The saved value may be too low, but
// is never too high.
type oldest struct {
	Segment int `json:"segment"`
}

// A takenSet holds the byte ranges that are taken in one segment, according to the marks read so far.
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

// refresh applies the marks that were added since the last read.
func (t *takenSet) refresh() error {
	p, err := t.in.openMarks(t.segment, takenSuffix)
	if p == nil {
		return err
	}
	defer p.close()
	t.read, err = readMarks(p, t.read, func(m Mark) { t.set(m.Offset, m.End, m.Op == Taken) })
	return err
}

// untaken calls visit for each segment that may hold a pending record at or after a position, and passes the
// position to start from. It also sets v.looseOnly, because packs hold nothing pending.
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

// pendingLines calls visit for each line at or after a position that is neither blank nor taken. It also passes
// the takenSet of the line's segment.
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

// gaps returns the byte ranges of a segment that are not taken. The marks must be read before the segment is
// opened, because retention deletes the records first and the marks last.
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

// advanceOldest updates oldestFile to the first segment with a pending record. That file is only an optimization,
// so advanceOldest returns an error at once if the lock is busy.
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
