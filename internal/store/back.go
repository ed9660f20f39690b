package store

import (
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// WalkBack calls visit for every record before a position, taken or not, newest
// first, until visit returns false. It reads no further than that.
func (in *Inbox) WalkBack(before Pos, visit func(*Entry) bool) error {
	v, err := in.view()
	if err != nil {
		return err
	}
	defer v.close()
	return v.walkBack(before, func(l line) bool {
		e := l.parse()
		return e.Line == nil || visit(e)
	})
}

func (v *view) walkBack(before Pos, visit func(line) bool) error {
	var kept []int // listed at the first gap, which may be of any length
	for segment, more := min(before.Segment, v.head.Segment), true; segment > 0 && more; segment-- {
		p, err := v.openSegment(segment)
		if p != nil {
			size := p.size
			if segment == before.Segment {
				size = min(size, before.Offset)
			}
			more, err = p.walkBack(Pos{segment, size}, visit)
			p.close()
		} else if err == nil && segment < v.head.Segment {
			if kept == nil {
				kept, err = v.in.mayBeKept()
			}
			i, _ := slices.BinarySearch(kept, segment)
			segment = kept[i-1] + 1
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayBeKept returns 0, and then the sealed segments that may exist, in order.
func (in *Inbox) mayBeKept() ([]int, error) {
	kept, err := in.segments(segmentSuffix)
	if err != nil {
		return []int{0}, err
	}
	packs, err := in.packs()
	for _, first := range packs {
		for i := range packSpan {
			kept = append(kept, first+i)
		}
	}
	return slices.Sorted(slices.Values(append(kept, 0))), err
}

func (p *part) walkBack(before Pos, visit func(line) bool) (more bool, err error) {
	more = true
	err = durable.LinesBack(p, before.Offset, func(offset int64, text []byte) bool {
		more = visit(lineAt(Pos{before.Segment, offset}, text))
		return more
	})
	return more, err
}
