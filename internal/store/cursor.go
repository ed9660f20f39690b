package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A Cursor is a saved position in the log. Unlike a bare Pos, it can detect that its Inbox was deleted, replaced,
// or restored from a backup that ends before the position. The zero Cursor is the start of the log. Cursors can be
// compared, and stored as JSON.
type Cursor struct {
	Pos Pos `json:"pos"`
	// Anchor is the end of the last record before Pos, and Sum a hash of the
	// bytes before Anchor. While that segment exists, they identify the log.
	Anchor Pos    `json:"anchor,omitzero"`
	Sum    string `json:"sum,omitempty"`
	// Folder identifies the log once retention has deleted that segment.
	Folder string `json:"folder,omitempty"`
}

// CursorAt returns a Cursor for pos, which is an [Entry.Next] or an [Inbox.End].
func (in *Inbox) CursorAt(pos Pos) (Cursor, error) {
	v, err := in.view()
	if err != nil {
		return Cursor{}, err
	}
	defer v.close()
	return v.cursorAt(pos)
}

// Resume returns the position of c. If the log was replaced since c was made, it returns the zero Pos and true.
// Deleting old segments by retention does not count as replacing the log.
func (in *Inbox) Resume(c Cursor) (pos Pos, replaced bool, err error) {
	v, err := in.view()
	if err != nil {
		return Pos{}, false, err
	}
	defer v.close()
	if valid, err := v.holds(c); !valid {
		return Pos{}, err == nil, err
	}
	return c.Pos, false, nil
}

func (v *view) cursorAt(pos Pos) (Cursor, error) {
	if pos == (Pos{}) {
		return Cursor{}, nil
	}
	c := Cursor{Pos: pos, Anchor: pos}
	if pos != (Pos{Segment: 1}) { // else nothing was ever stored
		c.Folder = v.in.identify()
	}
	if pos.Offset == 0 {
		// The anchor must be in a segment that exists. Look only at loose segments, because a pack may lack some
		// of the numbers in its range.
		loose := view{in: v.in, head: v.head, looseOnly: true}
		c.Anchor.Segment = loose.before(pos.Segment)
	}
	p, err := v.openSegment(c.Anchor.Segment)
	if p == nil {
		return Cursor{Pos: pos, Folder: c.Folder}, err
	}
	defer p.close()
	if pos.Offset == 0 {
		c.Anchor.Offset = p.size
	}
	c.Sum, err = sumBefore(p, c.Anchor.Offset)
	return c, err
}

// holds reports whether c is still valid, which means that the log up to c has not been replaced.
func (v *view) holds(c Cursor) (bool, error) {
	if c.Pos.Compare(v.end()) > 0 || c.Anchor.Offset < 0 {
		return false, nil
	}
	p, err := v.openSegment(c.Anchor.Segment)
	if p == nil {
		return err == nil && (c.Folder == "" || c.Folder == v.in.identity()), err
	}
	defer p.close()
	// An Anchor before Pos was the end of a sealed segment, which cannot have grown.
	if p.size < c.Anchor.Offset || c.Anchor != c.Pos && p.size != c.Anchor.Offset {
		return false, nil
	}
	sum, err := sumBefore(p, c.Anchor.Offset)
	return err == nil && sum == c.Sum, err
}

// sumBefore hashes the 4 KiB before offset. In a segment or a file of marks, those bytes include a timestamp in
// milliseconds, so the hash identifies the file.
func sumBefore(f io.ReaderAt, offset int64) (string, error) {
	buf := make([]byte, min(offset, 4096))
	n, err := f.ReadAt(buf, offset-int64(len(buf)))
	sum := sha256.Sum256(buf[:n])
	return hex.EncodeToString(sum[:8]), ignoreEOF(err)
}

// identity returns a string that distinguishes this folder from any other, even from a copy of it. The string
// includes the id file's ctime, which no backup can restore. It is "" if the folder has no id file.
func (in *Inbox) identity() string {
	var stat unix.Stat_t
	if unix.Lstat(in.file(idFile), &stat) != nil {
		return ""
	}
	return fmt.Sprintf("%x-%x", stat.Ino, stat.Ctim.Nano())
}

// identify is like identity, but first creates the id file if it can. The file
// is empty, so that a full disk has room for it and nothing ever changes it.
func (in *Inbox) identify() string {
	if id := in.identity(); id != "" {
		return id
	}
	if f, _, err := openRegular(in.file(idFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL); err == nil {
		f.Close()
	}
	return in.identity()
}
