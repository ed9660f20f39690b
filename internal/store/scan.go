package store

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
)

// An Entry is one line of the log.
type Entry struct {
	Pos Pos
	End int64 // the offset of the next line

	// Line is the record as JSON, label included, with no newline. It is nil,
	// and Record is zero, if the line holds nothing but damage.
	Line []byte
	Record
	// Damage is the part of the line that is no record, if any.
	Damage *Damage
}

// Next returns the position after e.
func (e *Entry) Next() Pos { return Pos{e.Pos.Segment, e.End} }

// Damage is text in the log that is not a record.
type Damage struct {
	Pos   Pos
	Text  []byte
	Cause error
}

func (d *Damage) Error() string {
	return fmt.Sprintf("a damaged line of %d bytes (segment %d, offset %d): %v", len(d.Text), d.Pos.Segment, d.Pos.Offset, d.Cause)
}

// recordStart is how every record begins, ours and pi-xfer's.
const recordStart = `{"id":"`

// A line is an Entry before it is parsed.
type line struct {
	pos  Pos
	end  int64
	text []byte
}

// lineAt drops the BOM and the line ending that an editor may have added.
func lineAt(pos Pos, text []byte) line {
	return line{pos: pos, end: pos.Offset + int64(len(text)), text: bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))}
}

func (l line) parse() *Entry {
	e := &Entry{Pos: l.pos, End: l.end}
	text := l.text
	record, err := ParseRecord(text)
	if err != nil {
		e.Damage = &Damage{Pos: l.pos, Text: text, Cause: err}
		// pi-xfer appends straight after a torn line. A sender cannot fake
		// this seam, because quotes in its text are escaped.
		seam := bytes.LastIndex(text, []byte(recordStart))
		if seam <= 0 {
			return e
		}
		if record, err = ParseRecord(text[seam:]); err != nil || record.V != 0 || record.Transport == "" {
			return e
		}
		e.Damage.Text, text = text[:seam], text[seam:]
	}
	e.Record, e.Line = record, labelled(text, &record)
	return e
}

// A scanner reads the lines of one segment.
type scanner struct {
	file io.ReaderAt
	size int64
	pos  Pos
	buf  *bufio.Reader // nil after a jump
}

// jump moves s to offset, which must be the start of a line.
func (s *scanner) jump(offset int64) {
	if skip := offset - s.pos.Offset; s.buf != nil && 0 <= skip && skip <= int64(s.buf.Buffered()) {
		_, _ = s.buf.Discard(int(skip)) // cannot fail within what is buffered
	} else {
		s.buf = nil
	}
	s.pos.Offset = offset
}

// next returns the next line, whose text is empty if it is blank, or io.EOF.
func (s *scanner) next() (line, error) {
	if s.pos.Offset >= s.size {
		return line{}, io.EOF
	}
	if s.buf == nil {
		rest := s.size - s.pos.Offset
		s.buf = bufio.NewReaderSize(io.NewSectionReader(s.file, s.pos.Offset, rest), int(min(rest, 16<<10)))
	}
	text, err := s.buf.ReadBytes('\n')
	if err != nil && (!errors.Is(err, io.EOF) || len(text) == 0) {
		return line{}, err
	}
	l := lineAt(s.pos, text)
	s.pos.Offset = l.end
	return l, nil
}

// errStop ends a walk early, and is not reported.
var errStop = errors.New("stop")

// lines calls visit for each line of one segment, from an offset on, that is
// neither blank nor taken. taken may be nil.
func (v *view) lines(from Pos, taken *takenSet, visit func(line) error) error {
	p, err := v.openSegment(from.Segment)
	if p == nil {
		return err
	}
	defer p.close()
	return v.scan(p, from, p.size, taken, visit)
}

// scan is like lines, for a segment that is open, and stops at the offset to.
func (v *view) scan(p *part, from Pos, to int64, taken *takenSet, visit func(line) error) error {
	s := scanner{file: p, size: to, pos: from}
	for {
		select {
		case <-v.abort:
			return context.Canceled
		default:
		}
		if taken != nil {
			s.jump(taken.skip(s.pos.Offset))
		}
		l, err := s.next()
		if err != nil {
			return ignoreEOF(err)
		}
		if len(l.text) > 0 {
			if err := visit(l); err != nil {
				return err
			}
		}
	}
}

// walk calls visit for every line from a position on, taken or not.
func (v *view) walk(from Pos, visit func(line) error) error {
	for ; from.Segment <= v.head.Segment; from = v.after(from.Segment) {
		if err := v.lines(from, nil, visit); err != nil {
			return ignoreStop(err)
		}
	}
	return nil
}

func ignoreStop(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}
