package link

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/transport"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

const goodHead = `{"id":"mjuohs00-k3x9q1","from":"lead","to":"worker","kind":"task","summary":"s","size":2`

func opening(extraKeys, document string) frame {
	return frame{kind: typeOpen, number: 1, payload: []byte(goodHead + extraKeys + "}\n" + document)}
}

// exchange sends f as a far end that keeps no rules, and returns the answer to it.
func exchange(t *testing.T, end End, f frame) answer {
	t.Helper()
	a, b := net.Pipe()
	near, _ := connect(t, a, b, end)
	r, err := near.request(t.Context(), 0)
	expect.OK(t, err)
	defer r.end()
	f.number = r.number
	near.put(f)
	got, err := r.wait()
	if err != nil {
		got.Error = err.Error()
	}
	return got
}

func TestTheFarEndChoosesNoSuffixAndNoMoreThanAHandoff(t *testing.T) {
	for _, c := range []struct{ keys, document, from, refusal string }{
		{"", "hi", "lead@laptop", ""},
		{`,"from":""`, "hi", "unknown@laptop", ""},
		{`,"from":"lead@"`, "hi", "lead@@laptop", ""},
		{`,"from":"lead@other"`, "hi", "lead@other@laptop", ""},
		{`,"link":{"name":"other"},"file":"/etc/passwd","type":"xfer-attach","document":"not this"`, "hi", "lead@laptop", ""},
		{`,"to":"private"`, "hi", "", "--allow"},
		{`,"id":"../../mjuohs00-k3x9q1"`, "hi", "", "needs an id"},
		{`,"id":"mjuohs00-k3x9q1-/../../x"`, "hi", "", "needs an id"},
		{`,"kind":"attach"`, "hi", "", "a kind"},
		{`,"size":-1`, "hi", "", "a size"},
		{`,"size":16777217`, "hi", "", "too large"},
		{`,"from":"` + strings.Repeat("x", handoff.MaxName) + `"`, "hi", "", "too large"},
		{"", "\xff\xfe", "", "not UTF-8"},
		{"", "too long", "", "hung up"},
		{`,"size":"two"`, "hi", "", "hung up"},
	} {
		var got handoff.Handoff
		end := endWith(func(h *handoff.Handoff, word wire.LinkWord) (transport.Receipt, error) {
			if got = *h; word != (wire.LinkWord{Name: "laptop", ID: "id"}) || h.Document != c.document {
				t.Errorf("%s: it came as %+v, with %q", c.keys, word, h.Document)
			}
			return transport.Receipt{Label: &handoff.Label{Process: &handoff.Process{PID: 7}}}, nil
		})
		end.Allows = Settings{Allow: []string{"worker"}}.Allows
		a := exchange(t, end, opening(c.keys, c.document))
		if got.From != c.from || !strings.Contains(a.Error, c.refusal) || (a.Error == "") != (c.refusal == "") || a.Sender != nil && a.Sender.Process != nil {
			t.Errorf("%.80s: it came from %q, and the answer is %+v", c.keys, got.From, a)
		}
	}
}

func TestOnlyAllowedNamesAreListed(t *testing.T) {
	end := endWith(accepting)
	end.Allows = Settings{Allow: []string{"worker"}}.Allows
	if a := exchange(t, end, frame{kind: typeNames}); !slices.Equal(a.Names, []Name{{Name: "worker"}}) {
		t.Errorf("got %+v", a)
	}
}

func TestUnfinishedDocumentsAreBounded(t *testing.T) {
	a, b := net.Pipe()
	near, _ := connect(t, a, b, endWith(accepting))
	for i := range maxHeld / handoff.MaxDocument {
		f := opening(fmt.Sprint(`,"size":`, handoff.MaxDocument), "")
		f.number = uint32(1000 + i)
		near.put(f)
	}
	_, err := (&Transport{Session: near}).Send(t.Context(), letter(strings.Repeat("x", 2*chunkSize)))
	expect.Error(t, err, "overloaded")
	near.put(frame{kind: typeAbandon, number: 1000})
	_, err = (&Transport{Session: near}).Send(t.Context(), letter(strings.Repeat("x", 2*chunkSize)))
	expect.OK(t, err)
}

// A recording is a stream that says fixed bytes, and ends.
type recording struct{ io.Reader }

func (recording) Write(p []byte) (int, error) { return len(p), nil }
func (recording) Close() error                { return nil }

func opened(frames ...frame) []byte {
	stream := append([]byte("xfer-link 1\n"), frame{kind: typeHello, payload: []byte("{}")}.encode()...)
	for _, f := range frames {
		stream = append(stream, f.encode()...)
	}
	return stream
}

// play serves a recording to its end, and returns what was delivered.
func play(t *testing.T, stream []byte) (arrived []handoff.Handoff, err error) {
	deliveries := make(chan handoff.Handoff, len(stream))
	end := endWith(func(h *handoff.Handoff, _ wire.LinkWord) (transport.Receipt, error) {
		deliveries <- *h
		return transport.Receipt{}, nil
	})
	end.Allows = Settings{Allow: []string{"worker"}}.Allows
	s, err := Accept(t.Context(), recording{bytes.NewReader(stream)}, end, admitAll)
	if err == nil {
		err = s.Wait()
	}
	for len(deliveries) > 0 {
		arrived = append(arrived, <-deliveries)
	}
	return arrived, err
}

func TestADamagedByteDeliversNothing(t *testing.T) {
	stream := opened(opening(`,"size":4`, "ab"), frame{kind: typeChunk, number: 1, payload: []byte("cd")})
	if arrived, err := play(t, stream); len(arrived) != 1 || arrived[0].Document != "abcd" || !errors.Is(err, errHungUp) {
		t.Fatalf("undamaged, it gives %v, %v", arrived, err)
	}
	for i := range stream {
		damaged := slices.Clone(stream)
		damaged[i] ^= 0x40
		if arrived, _ := play(t, damaged); len(arrived) > 0 {
			t.Errorf("with byte %d damaged, it delivers %v", i, arrived)
		}
	}
}

// FuzzStream gives its input to the parser as it is, and as frames: lines whose first
// two bytes are the type and the number. Without that, no checksum would be right.
func FuzzStream(f *testing.F) {
	f.Add(opened(opening("", "hi")))
	f.Add([]byte("O1" + goodHead + `,"size":4}` + "\nab\x00D1cd\x00X1\x00N2\x00C0\x00A1{\"names\":[{}]}\x00P0"))
	f.Add([]byte("O1" + goodHead + `,"vouched":true,"from":"a@b","reply_to":"mjuohs00-k3x9q1"}` + "\nhi"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var frames []frame
		for part := range bytes.SplitSeq(input, []byte{0}) {
			if len(part) >= 2 {
				frames = append(frames, frame{kind: part[0], number: uint32(part[1]), payload: part[2:]})
			}
		}
		for _, stream := range [][]byte{input, opened(frames...)} {
			arrived, err := play(t, stream)
			if err == nil {
				t.Error("the session ended with no cause")
			}
			for _, h := range arrived {
				if !strings.HasSuffix(h.From, "@laptop") || h.To != "worker" || !handoff.IsPlain(h.ID) || !h.Kind.Valid() || h.Check() != nil || !utf8.ValidString(h.Document) {
					t.Errorf("it delivered %+v", h)
				}
			}
		}
	})
}
