package link

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
)

const (
	greetingWord = "xfer-link "
	// version is the protocol version. It changes only if an end with the old version could not work with the
	// new.
	version = 1
)

// The types of frame. docs/internals/link-protocol.md has their payloads.
const (
	typeHello   = 'H' // from the end that connects
	typeWelcome = 'W' // the answer to typeHello
	typeOpen    = 'O' // a Handoff, and the first chunk of its document
	typeChunk   = 'D' // a further chunk
	typeCredit  = 'C' // a further chunk has been read
	typeAbandon = 'X' // the rest of a document will not come
	typeNames   = 'N' // asks which names the sender may reach
	typeAnswer  = 'A' // to typeOpen or typeNames
	typePing    = 'P'
)

const (
	// maxPayload has room for a summary in which every byte needs an escape.
	maxPayload = 512 << 10
	headSize   = 1 + 4 + 4
	chunkSize  = 32 << 10
)

// A frame is one message in the stream. Its number identifies the request that it belongs to. Each end
// numbers its own requests.
type frame struct {
	kind    byte
	number  uint32
	payload []byte
}

func (f frame) encode() []byte {
	out := append(make([]byte, 0, headSize+len(f.payload)+crc32.Size), f.kind)
	out = binary.BigEndian.AppendUint32(out, f.number)
	out = binary.BigEndian.AppendUint32(out, uint32(len(f.payload)))
	out = append(out, f.payload...)
	return binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out))
}

var errDamaged = errors.New("the stream is damaged: something else writes into it, or it passes through a terminal")

func readFrame(r io.Reader) (frame, error) {
	var head [headSize]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return frame{}, err
	}
	size := binary.BigEndian.Uint32(head[5:])
	if size > maxPayload {
		return frame{}, errDamaged
	}
	rest := make([]byte, size+crc32.Size)
	if _, err := io.ReadFull(r, rest); err != nil {
		return frame{}, err
	}
	if crc32.Update(crc32.ChecksumIEEE(head[:]), crc32.IEEETable, rest[:size]) != binary.BigEndian.Uint32(rest[size:]) {
		return frame{}, errDamaged
	}
	return frame{kind: head[0], number: binary.BigEndian.Uint32(head[1:]), payload: rest[:size]}, nil
}

// readGreeting reads the line with which each end begins.
func readGreeting(r *bufio.Reader) error {
	data, err := r.ReadSlice('\n')
	line := string(data)
	number, greeted := strings.CutPrefix(line, greetingWord)
	theirs, notNumber := strconv.Atoi(strings.TrimSpace(number))
	switch {
	case err != nil && (greeted || strings.HasPrefix(greetingWord, line)):
		return err
	case !greeted || notNumber != nil:
		noise, _, _ := strings.Cut(line, greetingWord)
		return &noiseError{text: noise}
	case bytes.HasSuffix(data, []byte("\r\n")):
		return &Fault{Lasting: true, Text: "the stream passes through a terminal, which would damage it; leave out the -t of docker exec, kubectl exec or ssh"}
	case theirs != version:
		return &Fault{Lasting: true, Text: fmt.Sprintf("the far end is another version: it speaks link protocol %d, and this one %d; install the same release of xfer-adapterd on both", theirs, version)}
	}
	return nil
}

// A noiseError holds the text that arrived instead of the greeting.
type noiseError struct{ text string }

func (e *noiseError) Error() string {
	return fmt.Sprintf("%.80q came in place of a link's greeting", e.text)
}
