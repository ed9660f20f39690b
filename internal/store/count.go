package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// A Count describes the pending Handoffs.
type Count struct {
	Pending int
	Oldest  Time // when the oldest of them arrived
	Damaged int
}

// Count counts the pending Handoffs.
func (in *Inbox) Count() (Count, error) {
	v, err := in.view()
	if err != nil {
		return Count{}, err
	}
	defer v.close()
	return v.count()
}

func (v *view) count() (c Count, err error) {
	err = v.untaken(Pos{}, func(from Pos, taken *takenSet) error {
		t, err := v.tally(from.Segment, taken.gaps)
		first := c.Pending == 0 && t.Records > 0
		if c.Pending, c.Damaged = c.Pending+t.Records, c.Damaged+t.Damaged; err != nil || !first {
			return err
		}
		return ignoreStop(v.lines(from, taken, func(l line) error {
			if e := l.parse(); e.Line != nil {
				c.Oldest = e.ReceivedAt
				return errStop
			}
			return nil
		}))
	})
	return c, err
}

// A tally counts lines. One line can hold both damage and a record.
type tally struct {
	Records int `json:"records"`
	Damaged int `json:"damaged,omitempty"`
}

func (t *tally) add(l line) {
	// This test is a few times quicker than parsing, and nearly every line passes it.
	if bytes.HasPrefix(l.text, []byte(recordStart)) && json.Valid(l.text) && utf8.Valid(l.text) {
		t.Records++
		return
	}
	e := l.parse()
	if e.Line != nil {
		t.Records++
	}
	if e.Damage != nil {
		t.Damaged++
	}
}

// A milestone is the tally of a segment up to an offset. A segment's summary is a list of milestones, so that a
// long range can be counted by reading only its two ends.
type milestone struct {
	At int64 `json:"at"`
	tally
}

// stride is the least distance between milestones.
const stride = 256 << 10

// tally counts the lines in some byte ranges of a segment. choose gets the segment's size, and returns those
// ranges.
func (v *view) tally(segment int, choose func(size int64) runs) (t tally, err error) {
	p, err := v.openSegment(segment)
	if p == nil {
		return t, err
	}
	defer p.close()
	read := func(from, to int64) error {
		return v.scan(p, Pos{segment, from}, to, nil, func(l line) error { t.add(l); return nil })
	}
	var stones []milestone
	for _, r := range choose(p.size) {
		if stones == nil && r.To-r.From >= stride {
			if stones, err = v.milestones(segment, p); err != nil {
				return t, err
			}
		}
		byOffset := func(m milestone, at int64) int { return cmp.Compare(m.At, at) }
		first, _ := slices.BinarySearchFunc(stones, r.From, byOffset)
		beyond, _ := slices.BinarySearchFunc(stones, r.To+1, byOffset)
		if first < beyond {
			a, b := stones[first], stones[beyond-1]
			if err := read(r.From, a.At); err != nil {
				return t, err
			}
			t.Records, t.Damaged, r.From = t.Records+b.Records-a.Records, t.Damaged+b.Damaged-a.Damaged, b.At
		}
		if err := read(r.From, r.To); err != nil {
			return t, err
		}
	}
	return t, nil
}

func (v *view) milestones(segment int, p *part) ([]milestone, error) {
	s, err := summarize(v.in, segment, segmentSuffix, p, func(stones *[]milestone, _ int64) (int64, error) {
		if len(*stones) == 0 {
			*stones = []milestone{{}}
		}
		last := (*stones)[len(*stones)-1]
		if p.size-last.At < stride {
			return last.At, nil
		}
		err := v.scan(p, Pos{segment, last.At}, p.size, nil, func(l line) error {
			if last.add(l); l.end-last.At >= stride && endsLine(p, l.end) {
				last.At = l.end
				*stones = append(*stones, last)
			}
			return nil
		})
		return last.At, err
	})
	return s.Of, err
}
