package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strconv"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// The index has a line for each record: its segment, its offset, and hashes of
// the end of its id and of its whole id, as in "12 4096 kQzB:pLmA". It may name
// records that are gone, so each find is checked against the log. Like a
// summary, it is extended by whoever has had to read far past it.
type indexState struct {
	Through Cursor `json:"through"` // every record before it is in the index
	Size    int64  `json:"size"`    // the least size of an index that holds them
}

const (
	// indexStep is how much of the log counts as far, and segmentCost how much
	// of it takes as long to read as a segment takes to open.
	indexStep   = 256 << 10
	segmentCost = 8 << 10
	indexChunk  = 256 << 10 // how much of the index is in memory at once
)

// shortKey and longKey return what to search the index for. They are letters,
// which are rare among its digits, and so quick to search for.
func shortKey(id string) []byte { return append(letters(shortID(id)), ':') }
func longKey(id string) []byte  { return append(shortKey(id), letters(id)...) }

func letters(text string) []byte {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	key, sum := make([]byte, 4, 9), crc32.ChecksumIEEE([]byte(text))
	for i := range key {
		key[i], sum = alphabet[sum%uint32(len(alphabet))], sum/uint32(len(alphabet))
	}
	return key
}

// An index is the index as it was just before a view was taken.
type index struct {
	view  *view
	state indexState // as on disk
	file  *os.File   // nil if there is none that fits the log
}

func (in *Inbox) openIndex() (*index, error) {
	state, _ := load[indexState](in, indexStateFile)
	v, err := in.view()
	if err != nil {
		return nil, err
	}
	x := &index{view: v, state: state}
	if fits, _ := v.holds(state.Through); fits && state.Size > 0 {
		if f, size, err := openRegular(in.file(indexFile), os.O_RDONLY); err == nil && size >= state.Size {
			x.file = f
		} else if err == nil {
			f.Close()
		}
	}
	return x, nil
}

func (x *index) close() {
	if x.view.close(); x.file != nil {
		x.file.Close()
	}
}

// search returns the positions whose lines have key, in any order and perhaps twice.
func (x *index) search(key []byte) (found []Pos, err error) {
	look := func(lines []byte) {
		for i := bytes.Index(lines, key); i >= 0; i = bytes.Index(lines, key) {
			var pos Pos
			if _, err := fmt.Sscan(string(lines[bytes.LastIndexByte(lines[:i], '\n')+1:i]), &pos.Segment, &pos.Offset); err == nil {
				found = append(found, pos)
			}
			lines = lines[i+len(key):]
		}
	}
	if err := x.stored(look); err != nil {
		return nil, err
	}
	err = x.extend(look)
	return found, err
}

// stored passes the index file to visit, many whole lines at a time.
func (x *index) stored(visit func(lines []byte)) error {
	if x.file == nil {
		return nil
	}
	chunks := bufio.NewScanner(x.file)
	chunks.Buffer(make([]byte, indexChunk), 1<<30)
	chunks.Split(func(data []byte, _ bool) (int, []byte, error) {
		if n := bytes.LastIndexByte(data, '\n') + 1; n > 0 {
			return n, data[:n], nil
		}
		return 0, nil, nil
	})
	for chunks.Scan() {
		visit(chunks.Bytes())
	}
	return chunks.Err()
}

// extend passes visit the lines that the index file lacks, and adds them to it
// if that is worthwhile and possible.
func (x *index) extend(visit func(lines []byte)) error {
	var (
		v      = x.view
		at     Pos
		lines  []byte
		cost   int64
		fresh  = x.file == nil
		saving = v.size == 0 || endsLine(v.file, v.size) // an unfinished line may yet get an id
	)
	if !fresh {
		at = x.state.Through.Pos
	}
	flush := func() {
		visit(lines)
		saving = saving && cost >= indexStep && x.save(lines, at, fresh) == nil
		lines, fresh = lines[:0], false
	}
	err := v.walk(at, func(l line) error {
		if cost += l.end - l.pos.Offset; l.pos.Segment != at.Segment {
			cost += segmentCost
		}
		if id, ok := l.id(); ok {
			lines = fmt.Appendf(lines, "%d %d %s\n", l.pos.Segment, l.pos.Offset, longKey(id))
		}
		if at = (Pos{l.pos.Segment, l.end}); len(lines) >= indexChunk {
			flush()
		}
		return nil
	})
	flush()
	return err
}

// save adds lines, which reach up to a position, or begins a fresh index with them.
func (x *index) save(lines []byte, through Pos, fresh bool) error {
	in := x.view.in
	place, err := x.view.cursorAt(through)
	if err != nil {
		return err
	}
	return x.change(func() (indexState, error) {
		if fresh {
			return indexState{place, int64(len(lines))}, in.fs.WriteFile(in.file(indexFile), lines, 0o600)
		}
		f, size, err := openRegular(in.file(indexFile), os.O_RDWR|os.O_APPEND)
		if err != nil {
			return indexState{}, err
		}
		defer f.Close()
		if !endsLine(f, size) {
			lines = append([]byte("\n"), lines...)
		}
		_, err = in.fs.Write(f, lines)
		return indexState{place, size + int64(len(lines))}, errors.Join(err, in.fs.Sync(f))
	})
}

var errOvertaken = errors.New("someone else has changed the index")

// change lets write change the index file, unless someone else is or was at it.
func (x *index) change(write func() (indexState, error)) error {
	in := x.view.in
	lock, err := durable.TryLock(in.file(indexLock))
	if err != nil {
		return err
	}
	defer lock.Unlock()
	if now, _ := load[indexState](in, indexStateFile); now != x.state {
		return errOvertaken
	}
	if x.state, err = write(); err != nil {
		return err
	}
	return jot(in, indexStateFile, x.state)
}

// pruneIndex drops the lines of the segments that retention has deleted.
func (in *Inbox) pruneIndex() error {
	x, err := in.openIndex()
	if err != nil {
		return err
	}
	defer x.close()
	if x.file == nil {
		return nil
	}
	return x.change(func() (indexState, error) {
		kept, keep := io.Pipe()
		defer kept.Close()
		go func() { keep.CloseWithError(x.writeLive(keep)) }()
		if err := in.fs.WriteFrom(in.file(indexFile), kept, 0o600); err != nil {
			return indexState{}, err
		}
		info, err := os.Lstat(in.file(indexFile))
		if err != nil {
			return indexState{}, err
		}
		return indexState{x.state.Through, info.Size()}, nil
	})
}

func (x *index) writeLive(to io.Writer) error {
	out := bufio.NewWriter(to)
	last, live := 0, false
	err := x.stored(func(lines []byte) {
		for text := range bytes.Lines(lines) {
			number, _, _ := bytes.Cut(text, []byte(" "))
			if segment, _ := strconv.Atoi(string(number)); segment != last {
				p, err := x.view.openSegment(segment)
				last, live = segment, p != nil || err != nil
				p.close()
			}
			if live {
				out.Write(text) //nolint:errcheck // Flush reports it
			}
		}
	})
	return errors.Join(err, out.Flush())
}
