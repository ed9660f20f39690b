package store

import (
	"cmp"
	"slices"
)

// A markSummary caches the result of replaying a file of marks.
type markSummary struct {
	Taken    runs                       `json:"taken,omitempty"`
	Handlers map[string]*handlerSummary `json:"handlers,omitempty"`
}

// A handlerSummary is one handler's progress in one segment.
type handlerSummary struct {
	Next      int64             `json:"next"`
	Open      map[int64]openJob `json:"open"` // by offset
	LastError Mark              `json:"last_error,omitzero"`
}

type openJob struct {
	Attempts    int32 `json:"attempts,omitempty"`
	Resumes     int16 `json:"resumes,omitempty"`
	Interrupted bool  `json:"interrupted,omitempty"`
	Revived     bool  `json:"revived,omitempty"`
	Passed      bool  `json:"passed,omitempty"`
	Dead        bool  `json:"dead,omitempty"`
	Due         int64 `json:"due,omitempty"`
}

// readSummary replays one file of marks. It also returns the offset at which to continue reading that file.
func (in *Inbox) readSummary(segment int, suffix string) (markSummary, int64, error) {
	p, err := in.openMarks(segment, suffix)
	if p == nil {
		return markSummary{}, 0, err
	}
	defer p.close()
	s, err := summarize(in, segment, suffix, p, func(s *markSummary, from int64) (int64, error) {
		return readMarks(p, from, s.add)
	})
	return s.Of, s.Size, err
}

// add applies one mark.
func (s *markSummary) add(m Mark) {
	if m.Op == Taken || m.Op == Restored {
		s.Taken.set(m.Offset, m.End, m.Op == Taken)
		return
	}
	h := s.Handlers[m.Handler]
	if h == nil {
		if s.Handlers == nil {
			s.Handlers = map[string]*handlerSummary{}
		}
		h = &handlerSummary{Open: map[int64]openJob{}}
		s.Handlers[m.Handler] = h
	}
	h.Next = max(h.Next, m.End)
	if (m.Op == Failed || m.Op == Dead) && !m.At.Before(h.LastError.At.Time) {
		h.LastError = m
	}
	if m.Op == Done || m.Op == Skipped {
		delete(h.Open, m.Offset)
	} else {
		h.Open[m.Offset] = h.Open[m.Offset].after(m)
	}
}

// after returns the state of the job once m is applied.
func (j openJob) after(m Mark) openJob {
	switch {
	case m.Op == Revived:
		j = openJob{Revived: true}
	case m.Op == Asked:
		j = openJob{}
	case m.Op == Started && j.Interrupted:
		j.Resumes++
	}
	j.Attempts, j.Interrupted, j.Dead, j.Due = int32(m.Attempt), m.Op == Started, m.Op == Dead, unixMilli(m.Due.Time)
	j.Passed = m.Op == Passed
	return j
}

// A run is the bytes of a segment from From up to To.
type run struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// runs are in order, and neither overlap nor touch.
type runs []run

// reaching returns the index of the first run that ends at or after offset.
func (r runs) reaching(offset int64) int {
	i, _ := slices.BinarySearchFunc(r, offset, func(a run, offset int64) int { return cmp.Compare(a.To, offset) })
	return i
}

// skip returns the smallest offset that is not less than the given one and is in no run.
func (r runs) skip(offset int64) int64 {
	if i := r.reaching(offset); i < len(r) && r[i].From <= offset {
		return r[i].To
	}
	return offset
}

func (r runs) has(offset int64) bool { return r.skip(offset) != offset }

// set adds the bytes in [from, to) to r if in is true, and removes them otherwise.
func (r *runs) set(from, to int64, in bool) {
	first := r.reaching(from)
	last, whole := first, run{from, to}
	for ; last < len(*r) && (*r)[last].From <= to; last++ {
		whole = run{min(whole.From, (*r)[last].From), max(whole.To, (*r)[last].To)}
	}
	left := runs{whole}
	if !in {
		left = slices.DeleteFunc(runs{{whole.From, from}, {to, whole.To}}, func(a run) bool { return a.From == a.To })
	}
	*r = slices.Replace(*r, first, last, left...)
}

// gaps returns the parts of the first size bytes that r does not cover.
func (r runs) gaps(size int64) (gaps runs) {
	from := int64(0)
	for _, taken := range append(slices.Clip(r), run{size, size}) {
		if to := min(taken.From, size); from < to {
			gaps = append(gaps, run{from, to})
		}
		from = max(from, taken.To)
	}
	return gaps
}
