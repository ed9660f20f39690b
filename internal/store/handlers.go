package store

import (
	"slices"
	"time"
)

// A Job is a Handoff that a handler has begun and not finished. It is kept
// small, since a failing handler can have very many.
type Job struct {
	Pos      Pos
	Attempts int32
	// Resumes counts the attempts that continued an interrupted attempt.
	Resumes int16
	// Interrupted is true if the last attempt started but recorded no outcome.
	Interrupted bool
	// Revived is true if a person asked for the job to be tried again.
	Revived bool
	// Passed is true if the job has not been tried, but was only put off for an urgent task or a guard.
	Passed bool
	Due    int64 // Unix milliseconds
}

// Progress describes how far one handler has got through the log.
type Progress struct {
	// Next is where the Handoffs begin that the handler has not looked at yet.
	Next    Pos
	Waiting []Job
	Dead    []Job
	// LastError is the handler's latest failure, or the zero Mark.
	LastError Mark
}

// Progress reads a handler's progress from its marks.
func (in *Inbox) Progress(handler string) (Progress, error) {
	var p Progress
	segments, err := in.segments(handledSuffix)
	if err != nil {
		return p, err
	}
	for _, segment := range segments {
		if err := in.addProgress(&p, handler, segment); err != nil {
			return p, err
		}
	}
	byArrival := func(a, b Job) int { return a.Pos.Compare(b.Pos) }
	slices.SortFunc(p.Waiting, byArrival)
	slices.SortFunc(p.Dead, byArrival)
	return p, nil
}

func (in *Inbox) addProgress(p *Progress, handler string, segment int) error {
	s, _, err := in.readSummary(segment, handledSuffix)
	h := s.Handlers[handler]
	if h == nil {
		return err
	}
	p.Next = Pos{segment, h.Next}
	if h.LastError.Op != "" && !h.LastError.At.Before(p.LastError.At.Time) {
		p.LastError = h.LastError
	}
	p.Waiting = slices.Grow(p.Waiting, len(h.Open))
	for offset, open := range h.Open {
		job := Job{Pos: Pos{segment, offset}, Attempts: open.Attempts, Resumes: open.Resumes, Interrupted: open.Interrupted, Revived: open.Revived, Passed: open.Passed, Due: open.Due}
		if open.Dead {
			p.Dead = append(p.Dead, job)
		} else {
			p.Waiting = append(p.Waiting, job)
		}
	}
	return err
}

func unixMilli(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// Backlog counts the Handoffs that a handler has not finished yet. Dead jobs are not counted.
func (in *Inbox) Backlog(p Progress, s Subscription) (int, error) {
	count := len(p.Waiting)
	from, ok := s.Seek(p.Next)
	if !ok {
		return count, nil
	}
	v, err := in.view()
	if err != nil {
		return 0, err
	}
	defer v.close()
	for v.looseOnly = true; from.Segment <= v.head.Segment && err == nil; from = v.after(from.Segment) {
		var t tally
		t, err = v.tally(from.Segment, func(size int64) runs { return s.within(from, size) })
		count += t.Records
	}
	return count, err
}
