package store

import (
	"bytes"
	"io"
	"iter"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// pieceSize is how much of a long document is escaped at once.
const pieceSize = 256 << 10

// writeLine writes r as one line, in one call to w.
//
// Escaping can turn one byte of a document into six, and encoding/json keeps several copies of the text that it
// escapes. To save memory, a long document is escaped in pieces.
func (r *Record) writeLine(w io.Writer) error {
	text := r.Text()
	if len(text) <= pieceSize {
		return wire.Write(w, r)
	}
	hollow := *r
	hollow.Document = new("")
	line, err := wire.Encode(&hollow)
	if err != nil {
		return err
	}
	// These bytes cannot occur inside a JSON string, where the quotes would be escaped.
	key := []byte(`,"document":"`)
	at := bytes.Index(line, key) + len(key)

	// Escape once to measure and once to write. That costs less than the memory of a growing buffer.
	size := len(line)
	for piece := range escaped(text) {
		size += len(piece)
	}
	whole := append(make([]byte, 0, size), line[:at]...)
	for piece := range escaped(text) {
		whole = append(whole, piece...)
	}
	_, err = w.Write(append(whole, line[at:]...))
	return err
}

// escaped yields text as a JSON string without the outer quotes, in pieces. Each piece overwrites the memory of
// the one before.
func escaped(text string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var quoted bytes.Buffer
		for rest := text; rest != ""; {
			n := min(pieceSize, len(rest))
			for n < len(rest) && !utf8.RuneStart(rest[n]) {
				n++
			}
			quoted.Reset()
			_ = wire.Write(&quoted, rest[:n]) // cannot fail: it is a string
			if !yield(quoted.Bytes()[len(`"`) : quoted.Len()-len("\"\n")]) {
				return
			}
			rest = rest[n:]
		}
	}
}
