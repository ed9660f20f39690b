package store

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
)

// An Entry is one line of the log.
type Entry struct {
	Pos Pos
	End int64 // the offset of the next line

	// Line is the record as JSON, label included, with no newline. It is nil,
	// and Record is zero, if the line holds nothing but damage.
	Line []byte
	Record
	// Damage is the part of the line that is not a record, or nil.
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
		// pi-xfer appends directly after a torn line, so a whole record may follow the damage. A sender cannot
		// fake the start of a record, because quotes in the sender's text are escaped.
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
func (v *view) scan(p *part, pos Pos, to int64, taken *takenSet, visit func(line) error) error {
	rest := func() io.Reader { return io.NewSectionReader(p, pos.Offset, to-pos.Offset) }
	reader := bufio.NewReaderSize(rest(), int(min(to-pos.Offset, 16<<10)))
	for pos.Offset < to {
		select {
		case <-v.abort:
			return context.Canceled
		default:
		}
		// Ask again for each line, because visit may have refreshed taken.
		if taken != nil && taken.has(pos.Offset) {
			pos.Offset = taken.skip(pos.Offset)
			reader.Reset(rest())
			continue
		}
		text, err := readLine(reader, p, pos.Offset)
		if err = ignoreEOF(err); err != nil || len(text) == 0 {
			return err
		}
		l := lineAt(pos, text)
		if len(l.text) > 0 {
			if err := visit(l); err != nil {
				return err
			}
		}
		pos.Offset = l.end
	}
	return nil
}

const hugeLine = 8 << 20

// readLine is like ReadBytes. reader must be positioned at offset in p. For a long line, readLine first finds the
// end and then reads the line again from p, so that the line is in memory only once.
func readLine(reader *bufio.Reader, p io.ReaderAt, offset int64) ([]byte, error) {
	piece, err := reader.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return bytes.Clone(piece), err
	}
	size := len(piece)
	for errors.Is(err, bufio.ErrBufferFull) {
		piece, err = reader.ReadSlice('\n')
		size += len(piece)
	}
	if ignoreEOF(err) != nil {
		return nil, err
	}
	// Parsing makes two more copies of the line. Free the copies of the previous huge line first, instead of
	// waiting until the heap has doubled.
	if size > hugeLine {
		runtime.GC()
	}
	text := make([]byte, size)
	n, err := p.ReadAt(text, offset)
	return text[:n], err
}

// grep calls visit for each line of r that contains text, which may be empty. It
// skips a last line that has no newline. A line is valid only during the call.
func grep(r io.Reader, text []byte, visit func(line []byte)) error {
	// Searching many lines at once is several times quicker than searching each.
	chunks := bufio.NewScanner(r)
	chunks.Buffer(make([]byte, 32<<10), math.MaxInt)
	chunks.Split(func(data []byte, _ bool) (int, []byte, error) {
		if n := bytes.LastIndexByte(data, '\n') + 1; n > 0 {
			return n, data[:n], nil
		}
		return 0, nil, nil
	})
	for chunks.Scan() {
		for lines := chunks.Bytes(); len(lines) > 0; {
			i := bytes.Index(lines, text)
			if i < 0 {
				break
			}
			start, end := bytes.LastIndexByte(lines[:i], '\n')+1, i+bytes.IndexByte(lines[i:], '\n')+1
			visit(lines[start:end])
			lines = lines[end:]
		}
	}
	return chunks.Err()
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
