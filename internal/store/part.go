package store

import (
	"io"
	"os"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// A part is a segment's records, or one of its two files of marks, open for
// reading. A nil part is one that does not exist.
type part struct {
	io.ReaderAt
	size   int64
	file   *os.File // the file to close; nil if a view owns it
	packed bool
}

func (p *part) close() {
	if p != nil && p.file != nil {
		p.file.Close()
	}
}

// from returns the bytes of p from an offset on.
func (p *part) from(offset int64) io.Reader {
	return io.NewSectionReader(p, offset, max(p.size-offset, 0))
}

// openLoose opens a part that is a file of its own.
func (in *Inbox) openLoose(segment int, suffix string) (*part, error) {
	f, size, err := openRegular(in.segmentFile(segment, suffix), os.O_RDONLY)
	if err != nil {
		return nil, durable.IgnoreMissing(err)
	}
	return &part{ReaderAt: f, size: size, file: f}, nil
}

// openSegment opens a segment's records.
func (v *view) openSegment(segment int) (*part, error) {
	if segment == v.head.Segment {
		if v.file == nil {
			return nil, nil
		}
		return &part{ReaderAt: v.file, size: v.size}, nil
	}
	if p, err := v.in.openLoose(segment, segmentSuffix); p != nil || err != nil || v.looseOnly {
		return p, err
	}
	return v.in.openPacked(segment, segmentSuffix)
}

// openMarks opens a segment's marks, whether the segment is loose or packed. A reader that has opened the records
// must still find the marks if the segment is packed in the meantime.
func (in *Inbox) openMarks(segment int, suffix string) (*part, error) {
	if durable.Exists(in.segmentFile(segment, segmentSuffix)) {
		if p, err := in.openLoose(segment, suffix); p != nil || err != nil {
			return p, err
		}
	}
	if p, err := in.openPacked(segment, suffix); p != nil || err != nil {
		return p, err
	}
	return in.openLoose(segment, suffix) // the marks of the Inbox file, which is not sealed yet
}

// A summary caches the result of reading the first Size bytes of a part. Writers
// do not update it. A reader that had to read far past it saves a new one.
type summary[T any] struct {
	Size int64  `json:"size"`
	Sum  string `json:"sum"` // of the bytes before Size
	Of   T      `json:"of"`
}

// summaryStep is how many bytes a reader must read past a summary before it saves a new one.
const summaryStep = 32 << 10

// summarize returns the summary of all of p, starting from the saved summary if that is valid. fold adds the
// content from an offset on to the summary, and returns the offset that it reached.
func summarize[T any](in *Inbox, segment int, suffix string, p *part, fold func(of *T, from int64) (int64, error)) (s summary[T], err error) {
	name, worthwhile := segmentName(segment, suffix+summarySuffix), p.size >= summaryStep && !p.packed
	if worthwhile {
		saved, _ := load[summary[T]](in, name)
		if sum, _ := sumBefore(p, max(saved.Size, 0)); sum == saved.Sum {
			s = saved
		}
	}
	from := s.Size
	if s.Size, err = fold(&s.Of, from); worthwhile && s.Size-from >= summaryStep {
		s.Sum, _ = sumBefore(p, s.Size)
		_ = jot(in, name, s) // only a shortcut for the next reader
	}
	return s, err
}
