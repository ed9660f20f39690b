package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// Write writes v as one line of JSON, in one call to w, and without Go's escaping of <, > and &. Until w
// returns, it holds on to one of encoding/json's pooled buffers, which may be large.
func Write[T any](w io.Writer, v T) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// Encode returns the line that [Write] writes.
func Encode[T any](v T) ([]byte, error) {
	var line bytes.Buffer
	err := Write(&line, v)
	return line.Bytes(), err
}

// ErrNotJSON is returned for a line that cannot be parsed at all.
var ErrNotJSON = errors.New("line is not JSON")

// Decode parses a line into v as leniently as pi-xfer does: it skips values of the wrong type, and reports
// whether there were any. Its only error is [ErrNotJSON].
func Decode[T any](line []byte, v *T) (mistyped bool, err error) {
	err = json.Unmarshal(line, v)
	if _, mistyped = errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
		return false, ErrNotJSON
	}
	return mistyped, nil
}
