package store

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// An Op is something that happened to a record.
type Op string

// The ops of a segment's .taken file.
const (
	Taken    Op = "taken"
	Restored Op = "restored"
)

// The ops of a segment's .handled file.
const (
	Started Op = "started" // an attempt began
	Done    Op = "done"
	Failed  Op = "failed" // the attempt failed, and the job is retried at Due
	Asked   Op = "asked"  // the handler asked a question, and continues when it is answered
	Passed  Op = "passed" // the job was put off for an urgent task or a guard, and keeps its place
	Dead    Op = "dead"
	Skipped Op = "skipped" // the job was skipped, and Note names the rule
	Revived Op = "revived" // a dead or skipped job must be tried again
)

// A Mark records what a reader did with the line from Offset to End of one segment. Each reader's last Mark on a
// line gives that line's current state.
type Mark struct {
	Offset  int64  `json:"offset"`
	End     int64  `json:"end"`
	Op      Op     `json:"op"`
	At      Time   `json:"at"`
	Handler string `json:"handler,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	Due     Time   `json:"due,omitzero"`
	Note    string `json:"note,omitempty"`
}

// parseMark reads one line of marks. If a crash tore a mark, the next one was
// appended to the same line, so only the line's last mark counts.
func parseMark(text []byte) (Mark, bool) {
	var m Mark
	start := bytes.LastIndex(text, []byte(`{"offset":`))
	ok := start >= 0 && json.Unmarshal(text[start:], &m) == nil && 0 <= m.Offset && m.Offset < m.End
	return m, ok
}

// readMarks calls visit for each complete mark in p, starting at offset. It returns the offset after the last
// complete line.
func readMarks(p *part, offset int64, visit func(Mark)) (int64, error) {
	lines := bufio.NewReader(p.from(offset))
	for {
		text, err := lines.ReadBytes('\n')
		if err != nil {
			return offset, ignoreEOF(err)
		}
		if m, ok := parseMark(text); ok {
			visit(m)
		}
		offset += int64(len(text))
	}
}

// History returns every reader's marks on the record at pos, oldest first.
func (in *Inbox) History(pos Pos) ([]Mark, error) {
	handled, err := in.marksOn(pos, handledSuffix)
	if err != nil {
		return nil, err
	}
	taken, err := in.marksOn(pos, takenSuffix)
	marks := append(handled, taken...)
	slices.SortStableFunc(marks, func(a, b Mark) int { return a.At.Compare(b.At.Time) })
	return marks, err
}

// HandlerMarks returns one handler's marks on the record at pos, in the order in which they were written.
func (in *Inbox) HandlerMarks(handler string, pos Pos) ([]Mark, error) {
	marks, err := in.marksOn(pos, handledSuffix)
	return slices.DeleteFunc(marks, func(m Mark) bool { return m.Handler != handler }), err
}

func (in *Inbox) marksOn(pos Pos, suffix string) (marks []Mark, err error) {
	p, err := in.openMarks(pos.Segment, suffix)
	if p == nil {
		return nil, err
	}
	defer p.close()
	err = grep(p.from(0), fmt.Appendf(nil, `{"offset":%d,`, pos.Offset), func(text []byte) {
		if m, ok := parseMark(text); ok && m.Offset == pos.Offset {
			marks = append(marks, m)
		}
	})
	return marks, err
}

// A Journal appends marks. A mark survives a crash of the process as soon as Add returns, and survives a power cut
// once Sync returns. A Journal is not safe for concurrent use, but any number of Journals may share an Inbox.
type Journal struct {
	in   *Inbox
	file *os.File
	// dirty is true if the next Sync must sync the file, and created if it must sync the folder too.
	dirty, created bool
}

// Journal returns a new Journal, which the caller closes.
func (in *Inbox) Journal() *Journal { return &Journal{in: in} }

// Add appends m, with the current time, to the marks of a segment.
func (j *Journal) Add(segment int, m Mark) error {
	if err := j.open(segment, m.Op); err != nil {
		return err
	}
	m.At = Now()
	text, err := wire.Encode(m)
	if err != nil {
		return err
	}
	j.dirty = true
	_, err = j.in.fs.Write(j.file, text)
	return err
}

// open switches to the file that holds a segment's marks for op. It syncs the previous file first, so that a power
// cut cannot keep a later mark and lose an earlier one.
func (j *Journal) open(segment int, op Op) error {
	path := j.in.segmentFile(segment, handledSuffix)
	if op == Taken || op == Restored {
		path = j.in.segmentFile(segment, takenSuffix)
	}
	if j.file != nil && j.file.Name() == path && sameFile(j.file, path) {
		return nil
	}
	if err := j.Close(); err != nil {
		return err
	}
	f, size, err := openRegular(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	j.file, j.created = f, size == 0
	return err
}

// Sync returns once every mark is on the disk.
func (j *Journal) Sync() error {
	if !j.dirty {
		return nil
	}
	if err := j.in.fs.Sync(j.file); err != nil {
		return err
	}
	if j.created {
		if err := j.in.fs.SyncDir(j.in.folder); err != nil {
			return err
		}
	}
	j.dirty, j.created = false, false
	return nil
}

// Close syncs and closes j's file. j can still be used afterwards.
func (j *Journal) Close() error {
	if j.file == nil {
		return nil
	}
	err := j.Sync()
	j.file.Close()
	j.file, j.dirty = nil, false
	return err
}
