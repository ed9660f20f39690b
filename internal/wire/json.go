package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// Write writes v as one line of JSON, in one call to w, and without Go's
// escaping of <, > and &. That call holds a shared buffer, which may be large.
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

// Decode reads a line as leniently as pi-xfer does: it skips values of
// the wrong type, and reports whether there were any.
func Decode[T any](line []byte, v *T) (mistyped bool, err error) {
	err = json.Unmarshal(line, v)
	if _, mistyped = errors.AsType[*json.UnmarshalTypeError](err); err != nil && !mistyped {
		return false, ErrNotJSON
	}
	return mistyped, nil
}
