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
// JSON can take six bytes for each of a document's, and encoding/json holds
// several copies of what it escapes. So a long document goes through it in pieces.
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
	// No string can hold this, since its quotes would be escaped.
	key := []byte(`,"document":"`)
	at := bytes.Index(line, key) + len(key)

	// Escaping twice costs less than the memory of a buffer that grows.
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

// escaped yields the inside of text's JSON string. Each piece reuses the last one's memory.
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
