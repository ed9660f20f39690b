package store

import (
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// oldest lets readers pass over history in one step: every record before Pos is
// taken. It may lag; it must never lead. We use only its segment. Older releases
// also skip to its offset, and past the first Marks bytes of that segment's marks.
type oldest struct {
	Pos
	Marks int64 `json:"marks"`
}

// A takenSet is what is taken in one segment, as far as its marks were read.
type takenSet struct {
	runs
	in      *Inbox
	segment int
	read    int64
}

func (in *Inbox) takenIn(segment int) (*takenSet, error) {
	s, read, err := in.standing(segment, takenSuffix)
	return &takenSet{runs: s.Taken, in: in, segment: segment, read: read}, err
}

// refresh reads the marks that have been added since.
func (t *takenSet) refresh() error {
	p, err := t.in.openMarks(t.segment, takenSuffix)
	if p == nil {
		return err
	}
	defer p.close()
	t.read, err = readMarks(p, t.read, p.size, nil, func(m Mark, _ int64) { t.set(m.Offset, m.End, m.Op == Taken) })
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

// Pending reports whether the record at each position is pending. One that
// retention has deleted is not.
func (in *Inbox) Pending(positions []Pos) ([]bool, error) {
	v, err := in.view()
	if err != nil {
		return nil, err
	}
	defer v.close()
	v.looseOnly = true
	pending, gaps := make([]bool, len(positions)), map[int]runs{}
	for i, pos := range positions {
		if _, known := gaps[pos.Segment]; !known {
			taken, err := in.takenIn(pos.Segment)
			if err != nil {
				return nil, err
			}
			if gaps[pos.Segment], err = v.gaps(taken); err != nil {
				return nil, err
			}
		}
		pending[i] = gaps[pos.Segment].has(pos.Offset)
	}
	return pending, nil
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

// pendingBytes reads no record, so it is quick however much is pending.
func (v *view) pendingBytes() (total int64, err error) {
	err = v.untaken(Pos{}, func(_ Pos, taken *takenSet) error {
		gaps, err := v.gaps(taken)
		for _, gap := range gaps {
			total += gap.To - gap.From
		}
		return err
	})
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

	var first oldest
	err = v.untaken(Pos{}, func(from Pos, taken *takenSet) error {
		first.Segment = from.Segment
		return v.lines(from, taken, func(line) error { return errStop })
	})
	if before, _ := load[oldest](in, oldestFile); err != nil || first.Segment <= before.Segment {
		return err
	}
	return jot(in, oldestFile, first)
}
