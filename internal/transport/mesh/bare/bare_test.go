package bare

import (
	"bytes"
	"maps"
	"testing"
)

func TestReaderRejects(t *testing.T) {
	for name, tc := range map[string]struct {
		input []byte
		read  func(*Reader)
	}{
		"short integer":       {[]byte{1, 2, 3}, func(r *Reader) { r.U32() }},
		"unfinished varint":   {[]byte{0x80}, func(r *Reader) { r.Uint() }},
		"overflowing varint":  {bytes.Repeat([]byte{0xff}, 11), func(r *Reader) { r.Uint() }},
		"boolean of 2":        {[]byte{2}, func(r *Reader) { r.Bool() }},
		"length past the end": {Message{}.Uint(1 << 63).Str("x"), func(r *Reader) { r.Data() }},
		"map without a value": {Message{1}.Str("key"), func(r *Reader) { r.StrMap() }},
	} {
		r := NewReader(tc.input)
		if tc.read(r); r.Err() == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

// FuzzReader reads any bytes as a message with every kind of field. What reads
// cleanly has to survive being written and read again.
func FuzzReader(f *testing.F) {
	type record struct {
		flag         bool
		u16          uint16
		u32          uint32
		u64, varying uint64
		text, data   string
	}
	read := func(message []byte) (record, map[string]string, error) {
		r := NewReader(message)
		return record{r.Bool(), r.U16(), r.U32(), r.U64(), r.Uint(), r.Str(), string(r.OptData())}, r.StrMap(), r.Err()
	}
	write := func(v record, m map[string]string) []byte {
		return Message{}.Bool(v.flag).U16(v.u16).U32(v.u32).U64(v.u64).Uint(v.varying).Str(v.text).Bool(true).Data([]byte(v.data)).StrMap(m)
	}
	f.Add(write(record{true, 1, 2, 3, 300, "交接", "\xff"}, map[string]string{"a": "b", "c": ""}))
	f.Fuzz(func(t *testing.T, message []byte) {
		want, wantMap, err := read(message)
		if err != nil {
			return
		}
		if got, gotMap, err := read(write(want, wantMap)); err != nil || got != want || !maps.Equal(gotMap, wantMap) {
			t.Errorf("got %+v %q, %v; want %+v %q", got, gotMap, err, want, wantMap)
		}
	})
}
