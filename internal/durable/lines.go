package durable

import (
	"bytes"
	"io"
)

// LinesBack calls visit for each line in the first size bytes of r, the last one
// first, until visit returns false. A line includes its newline, if it has one.
func LinesBack(r io.ReaderAt, size int64, visit func(offset int64, line []byte) bool) error {
	var held []byte // read and not yet visited; it begins at start
	for start := size; start > 0 || len(held) > 0; {
		cut := bytes.LastIndexByte(held[:max(len(held)-1, 0)], '\n') + 1
		if cut > 0 || start == 0 {
			if !visit(start+int64(cut), held[cut:]) {
				return nil
			}
			held = held[:cut]
			continue
		}
		// Doubling keeps a very long line from being copied many times.
		more := min(start, int64(max(len(held), 8<<10)))
		grown := make([]byte, more, more+int64(len(held)))
		if n, err := r.ReadAt(grown, start-more); n < len(grown) {
			return err
		}
		held, start = append(grown, held...), start-more
	}
	return nil
}
