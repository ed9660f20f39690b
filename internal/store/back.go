package store

import (
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// WalkBack calls visit for every record before a position, taken or not, newest first. It stops reading as soon as
// visit returns false.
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
	more := true
	for segment := min(before.Segment, v.head.Segment); segment > 0 && more; segment = v.before(segment) {
		p, err := v.openSegment(segment)
		if p != nil {
			size := p.size
			if segment == before.Segment {
				size = min(size, before.Offset)
			}
			err = durable.LinesBack(p, size, func(offset int64, text []byte) bool {
				more = visit(lineAt(Pos{segment, offset}, text))
				return more
			})
			p.close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
