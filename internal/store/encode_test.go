package store

import (
	"bytes"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

func TestALongDocumentIsWrittenAsAShortOneIs(t *testing.T) {
	const awkward = "😀\x01\"\\<é\u2028\xff\n"
	// Each shift ends the first piece at another of those bytes.
	for shift := range len(awkward) {
		document := strings.Repeat("x", shift) + strings.Repeat(awkward, 2*pieceSize/len(awkward))
		r := &Record{ID: "1", Summary: `,"document":"`, Document: &document}
		want, _ := wire.Encode(r)
		var got bytes.Buffer
		if err := r.writeLine(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("shifted by %d: got %d bytes that differ from the %d wanted: %v", shift, got.Len(), len(want), err)
		}
	}
}
