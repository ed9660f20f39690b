package store

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strconv"

	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// The index has a line for each record: its segment, its offset, and hashes of
// the end of its id and of its whole id, as in "12 4096 kQzB:pLmA". It may name
// records that are gone, so each match is checked against the log.
//
// A reader that had to read far past the end of the index replaces the whole index file. That needs no lock,
// because the file's first line, the indexHeader, says which part of the log the file covers.
type indexHeader struct {
	Through Cursor `json:"through"` // every record before it is in the index
	Size    int64  `json:"size"`    // of the lines that follow
}

const (
	// indexStep is the least number of unindexed bytes for which a new index is saved.
	indexStep = 256 << 10
	// segmentCost is the cost of opening a segment, as the number of bytes that can be read in the same time.
	segmentCost = 8 << 10
)

// shortKey and longKey return the text to search the index for. The keys consist of letters, which are quick to
// find because the rest of the index is mostly digits.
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

// An index is the index file as it was just before a view was taken. Its header
// is zero if the file is missing, is damaged, or belongs to another log.
type index struct {
	indexHeader
	view  *view
	file  *os.File // may be nil
	start int64    // the offset of the first line after the header
}

func (in *Inbox) openIndex() (*index, error) {
	f, size, _ := openRegular(in.file(indexFile), os.O_RDONLY) // Without it, the whole log is read.
	v, err := in.view()
	if err != nil {
		f.Close()
		return nil, err
	}
	x := &index{view: v, file: f}
	header, start := readHeader[indexHeader](f)
	if fits, _ := v.holds(header.Through); fits && start+header.Size == size {
		x.indexHeader, x.start = header, start
	}
	return x, nil
}

func (x *index) close() {
	x.view.close()
	x.file.Close()
}

// lines returns the lines of the index file, followed by added.
func (x *index) lines(added []byte) io.Reader {
	return io.MultiReader(io.NewSectionReader(x.file, x.start, x.Size), bytes.NewReader(added))
}

// search returns the positions whose lines contain key, oldest first.
func (x *index) search(key []byte) (found []Pos, err error) {
	added, err := x.extend()
	if err != nil {
		return nil, err
	}
	err = grep(x.lines(added), key, func(text []byte) {
		var pos Pos
		if _, err := fmt.Sscan(string(text), &pos.Segment, &pos.Offset); err == nil {
			found = append(found, pos)
		}
	})
	return found, err
}

// extend returns the index lines for the records that the index file does not cover yet. It also saves a new index
// if reading those records cost more than writing the index would.
func (x *index) extend() (added []byte, err error) {
	v, end, cost := x.view, x.Through.Pos, int64(0)
	err = v.walk(end, func(l line) error {
		cost += l.end - l.pos.Offset
		if l.pos.Segment != end.Segment {
			cost += segmentCost
		}
		if id, ok := l.id(); ok {
			added = fmt.Appendf(added, "%d %d %s\n", l.pos.Segment, l.pos.Offset, longKey(id))
		}
		end = Pos{l.pos.Segment, l.end}
		return nil
	})
	unfinished := v.size > 0 && !endsLine(v.file, v.size) // The last line may still be incomplete.
	if err != nil || unfinished || cost < max(indexStep, x.Size) {
		return added, err
	}
	if through, err := v.cursorAt(end); err == nil {
		_ = v.in.saveIndex(indexHeader{through, x.Size + int64(len(added))}, x.lines(added)) // A reader may have no write access.
	}
	return added, nil
}

func (in *Inbox) saveIndex(header indexHeader, lines io.Reader) error {
	first, err := wire.Encode(header)
	if err != nil {
		return err
	}
	return in.fs.WriteFrom(in.file(indexFile), io.MultiReader(bytes.NewReader(first), lines), 0o600)
}

// pruneIndex drops the lines of the segments that retention has deleted.
func (in *Inbox) pruneIndex() error {
	x, err := in.openIndex()
	if err != nil {
		return err
	}
	defer x.close()
	var kept bytes.Buffer
	last, exists := 0, false
	err = grep(x.lines(nil), nil, func(text []byte) {
		number, _, _ := bytes.Cut(text, []byte(" "))
		if segment, _ := strconv.Atoi(string(number)); segment != last {
			p, err := x.view.openSegment(segment)
			last, exists = segment, p != nil || err != nil
			p.close()
		}
		if exists {
			kept.Write(text)
		}
	})
	if err != nil || int64(kept.Len()) == x.Size {
		return err
	}
	return in.saveIndex(indexHeader{x.Through, int64(kept.Len())}, &kept)
}
