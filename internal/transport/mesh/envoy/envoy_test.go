package envoy

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"strings"
	"testing"
)

var (
	run     = Run{Actor: "xsbd6h2f690922248gpj4jshjtbl00", Generation: 1}
	request = RequestID{0x29, 0xde, 0x27, 0xf3, 0x92, 0xb4, 0x44, 0x31}
)

// wire decodes hex in which ID stands for the actor's id and RQ for the request's.
func wire(t testing.TB, text string) []byte {
	t.Helper()
	text = strings.NewReplacer(" ", "", "ID", "1e"+hex.EncodeToString([]byte(run.Actor)), "RQ", "29de27f392b44431").Replace(text)
	b, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

const start = "ID 01000000 0100000000000000 00 0d786665722d696e7374616e6365 01 03766563 8b530aaea2010000 00"

var (
	started = Command{Run: run, Index: 1, Start: true, Type: "xfer-instance", Key: "vec"}
	inbound = map[string]Message{
		"00 983a000000000000 40771b0000000000 0000400100000000": Init{},
		"01 01" + start + "00 00":                               Commands{started},
		"01 01 ID 01000000 0200000000000000 01 00":              Commands{{Run: run, Index: 2}},
		// A hibernating request and a preload, then a second command.
		"01 02" + start + "01 RQ 01 01 016b 0176 00 0000000000000000 01016b 00 ID 01000000 0200000000000000 01 02": Commands{started, {Run: run, Index: 2, Destroy: true}},

		"02 01 ID 01000000 0100000000000000": Recorded{run},
		"02 01 ID 01000000 0000000000000000": Recorded(nil),
		"05 0700000000000000":                Ping{Time: 7},
		"04 RQ 0000 00 ID 00 04504f5354 022f71 01 0161 0162 01 026869 00 00": Request{
			ID: request, Actor: run.Actor, Method: "POST", Path: "/q", Header: map[string]string{"a": "b"}, Body: []byte("hi"),
		},
		"04 RQ 0000 00 ID 01 00000000 04504f5354 022f71 00 00 01 01": Request{
			ID: request, Actor: run.Actor, Method: "POST", Path: "/q", Header: map[string]string{}, Chunked: true,
		},
		"04 RQ 0100 01 026869 01":   Chunk{ID: request, Body: []byte("hi"), Last: true},
		"04 RQ 0100 02 00 00 01 00": Abort{ID: request},
		"04 RQ 0000 05 ID 00 00 00": Upgrade{ID: request},
		"03 02000000 01 00 00 00":   nil,
	}
)

func TestDecode(t *testing.T) {
	for text, want := range inbound {
		if got, err := Decode(wire(t, text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot  %#v, %v\nwant %#v", text, got, err, want)
		}
	}
	whole := wire(t, "01 01"+start+"00 00")
	for n := range len(whole) {
		if got, err := Decode(whole[:n]); err == nil {
			t.Errorf("the first %d bytes of a start gave %#v", n, got)
		}
	}
}

func TestEncode(t *testing.T) {
	header := map[string]string{"content-length": "13"}
	for want, got := range map[string][]byte{
		"00 01 01 0d786665722d696e7374616e6365 027b7d 00":  Metadata("xfer-instance"),
		"01 01 ID 01000000 0000000000000000 0100":          Running(run),
		"01 01 ID 01000000 0000000000000000 010101 010178": Declined(run, "x"),
		"01 01 ID 01000000 0100000000000000 01010000":      Stopped(run),
		"02 01 ID 01000000 0100000000000000":               Ack(started),
		"03":                                               Stopping(),
		"04 0700000000000000":                              Pong(Ping{Time: 7}),
		"06 RQ 0100 03 0400000000000000":                   Window(request, 1, 4),
		"06 RQ 0000 08 01f003 010178 00":                   RefuseUpgrade(request, "x"),

		"06 RQ 0000 00 c800 01 0e636f6e74656e742d6c656e677468 023133 01 026869 00": Response(request, 0, 200, header, []byte("hi")),
	} {
		if !bytes.Equal(got, wire(t, want)) {
			t.Errorf("got %x, want %s", got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for text := range inbound {
		f.Add(wire(f, text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := Decode(data)
		if err != nil {
			if want != nil {
				t.Errorf("got %#v along with %v", want, err)
			}
			return
		}
		// Later versions of the engine may add fields at the end.
		if got, err := Decode(append(bytes.Clone(data), 0xff)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("with a byte more: got %#v, %v; want %#v", got, err, want)
		}
	})
}
