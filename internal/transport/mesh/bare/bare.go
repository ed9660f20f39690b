// Package bare reads and writes the primitives of BARE, the binary encoding
// that the Rivet engine and rivetkit speak. It has no schema: a caller handles
// the fields of a message in order.
package bare

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

var errMalformed = errors.New("malformed BARE message")

// A Reader consumes values from a message. After the first error every method returns a zero value, so a
// caller checks [Reader.Err] once, at the end.
type Reader struct {
	rest []byte
	err  error
}

// NewReader returns a Reader of message. Slices that it returns alias message.
func NewReader(message []byte) *Reader {
	return &Reader{rest: message}
}

// Err returns an error if any read found truncated or invalid input.
func (r *Reader) Err() error {
	return r.err
}

// Fail marks the message as malformed.
func (r *Reader) Fail() {
	r.rest, r.err = nil, errMalformed
}

// Fixed reads n bytes. It returns n zero bytes if fewer are left.
func (r *Reader) Fixed(n int) []byte {
	if n > len(r.rest) {
		r.Fail()
		return make([]byte, n)
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Uint reads a variable-length integer, which is also how a union's tag is written.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Len reads a length or a count. A value that exceeds the number of remaining bytes is an error.
func (r *Reader) Len() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bool reads a boolean, which is also how an optional value starts.
func (r *Reader) Bool() bool {
	b := r.Fixed(1)[0]
	if b > 1 {
		r.Fail()
	}
	return b == 1
}

// U16 reads a 16-bit integer.
func (r *Reader) U16() uint16 { return binary.LittleEndian.Uint16(r.Fixed(2)) }

// U32 reads a 32-bit integer.
func (r *Reader) U32() uint32 { return binary.LittleEndian.Uint32(r.Fixed(4)) }

// U64 reads a 64-bit integer.
func (r *Reader) U64() uint64 { return binary.LittleEndian.Uint64(r.Fixed(8)) }

// Data reads a length and that many bytes.
func (r *Reader) Data() []byte { return r.Fixed(r.Len()) }

// Str is like [Reader.Data]. It does not check that the bytes are UTF-8.
func (r *Reader) Str() string { return string(r.Data()) }

// OptData reads optional data, which is nil when absent.
func (r *Reader) OptData() []byte {
	if !r.Bool() {
		return nil
	}
	return r.Data()
}

// List reads a count and calls item that many times, or until a read fails.
func (r *Reader) List(item func()) {
	for n := r.Len(); n > 0 && r.err == nil; n-- {
		item()
	}
}

// StrMap reads a map of strings.
func (r *Reader) StrMap() map[string]string {
	m := map[string]string{}
	r.List(func() {
		key := r.Str()
		m[key] = r.Str()
	})
	return m
}

// A Message is built by chaining its methods, each of which appends one value.
type Message []byte

// Fixed appends b as it is.
func (m Message) Fixed(b []byte) Message { return append(m, b...) }

// Uint appends a variable-length integer, a union's tag or a count.
func (m Message) Uint(v uint64) Message { return binary.AppendUvarint(m, v) }

// Bool appends a boolean, or the start of an optional value.
func (m Message) Bool(v bool) Message {
	if v {
		return append(m, 1)
	}
	return append(m, 0)
}

// U16 appends a 16-bit integer.
func (m Message) U16(v uint16) Message { return binary.LittleEndian.AppendUint16(m, v) }

// U32 appends a 32-bit integer.
func (m Message) U32(v uint32) Message { return binary.LittleEndian.AppendUint32(m, v) }

// U64 appends a 64-bit integer.
func (m Message) U64(v uint64) Message { return binary.LittleEndian.AppendUint64(m, v) }

// Data appends b with its length.
func (m Message) Data(b []byte) Message { return append(m.Uint(uint64(len(b))), b...) }

// Str appends s with its length.
func (m Message) Str(s string) Message { return append(m.Uint(uint64(len(s))), s...) }

// StrMap appends a map of strings, in the order of its keys.
func (m Message) StrMap(values map[string]string) Message {
	m = m.Uint(uint64(len(values)))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		m = m.Str(key).Str(values[key])
	}
	return m
}
