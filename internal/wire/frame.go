// Package wire defines the protocol that peers use over a Unix socket. The side that connects sends [Frame]
// values, and the holder of the name responds with [Answer] values, each as one line of JSON. The protocol is
// pi-xfer's, with extra frame types that pi-xfer's peers ignore.
//
// Start with [Call] for the connecting side, and with [FrameReader] for the listening side.
package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// MaxFrame is the maximum size of a frame in bytes, including its newline.
const MaxFrame = 1 << 20

// The frame types, each with what it asks of the receiver. pi-xfer knows only TypeNotify.
const (
	TypeNotify  = "xfer-notify"  // store this Handoff
	TypeIntent  = "xfer-intent"  // to the sender's own daemon: note that this Handoff is about to be sent
	TypeConfirm = "xfer-confirm" // to the holder of a claimed name: confirm that you sent this Handoff
	TypeSign    = "xfer-sign"    // to the sender's own daemon: sign this Handoff for the Mesh
	TypeAttach  = "xfer-attach"  // let this process tree send under your name
	TypeDetach  = "xfer-detach"  // end the attachment
	TypeStatus  = "xfer-status"  // describe your state
	TypeReload  = "xfer-reload"  // read your config again
	TypeStop    = "xfer-stop"    // stop, as on SIGTERM
	TypeDrain   = "xfer-drain"   // start no attempt before Until; without Until, finish running attempts and stop
	TypeRefresh = "xfer-refresh" // reread state that changed on disk, such as your description or handlers' marks
	TypeWatch   = "xfer-watch"   // keep this connection open, however long it is silent
	TypeYield   = "xfer-yield"   // to a command that has borrowed a name: give it back
)

// A Frame is a request: one line of JSON from the side that connected.
type Frame struct {
	Type    string `json:"type"`
	ID      string `json:"msg_id"`
	From    string `json:"from,omitempty"`
	Summary string `json:"summary,omitempty"`
	// File is the path of a file that holds the document. Document is used only if File is empty.
	File      string       `json:"file,omitempty"`
	Document  *string      `json:"document,omitempty"`
	DocSHA256 string       `json:"docSha256,omitempty"`
	Via       string       `json:"via,omitempty"`
	Kind      handoff.Kind `json:"kind,omitempty"`
	ReplyTo   string       `json:"reply_to,omitempty"`
	Hops      int          `json:"hops,omitempty"`
	// Verified asks the receiver to refuse the Handoff temporarily rather than label it unverified.
	Verified bool `json:"verified,omitempty"`
	// Link is set on a Handoff that came over a link. The process that holds the link sets it.
	Link *LinkWord `json:"link,omitempty"`

	To     string    `json:"to,omitempty"`     // intent, confirm, sign
	Digest string    `json:"digest,omitempty"` // intent, confirm, sign
	Until  time.Time `json:"until,omitzero"`   // refresh, drain
	PID    int       `json:"pid,omitempty"`    // attach
	// ASCII makes [Frame.Line] escape all non-ASCII characters. pi-xfer decodes each read from the socket
	// separately, so it corrupts a multi-byte character that is split across two reads.
	ASCII bool `json:"-"`
}

// FrameFor returns a frame that describes h. It leaves out the document, which the caller adds.
func FrameFor(frameType string, h *handoff.Handoff) Frame {
	return Frame{Type: frameType, ID: h.ID, From: h.From, Summary: h.Summary, Kind: h.Kind, ReplyTo: h.ReplyTo, Hops: h.Hops}
}

// Line encodes f as a line of JSON, including the newline.
func (f Frame) Line() ([]byte, error) {
	line, err := Encode(f)
	if !f.ASCII {
		return line, err
	}
	escaped := make([]byte, 0, len(line))
	for _, r := range string(line) {
		if r < utf8.RuneSelf {
			escaped = append(escaped, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped, err
}

// ViaSSH marks a frame, or a peer's metadata, as belonging to an SSH Link.
const ViaSSH = "ssh"

// ParseFrame parses one line as leniently as pi-xfer does. A field of the wrong type is treated as absent. A
// blank line, a value that is not an object, or an object with no string msg_id gives a Frame with no Type,
// which the caller should ignore. ParseFrame returns [ErrNotJSON] for invalid JSON, and a [*handoff.Refusal]
// for a frame that is not UTF-8.
func ParseFrame(line []byte) (Frame, error) {
	if len(bytes.TrimSpace(line)) == 0 {
		return Frame{}, nil
	}
	var parsed struct {
		Frame
		ID    *string `json:"msg_id"`
		Until string  `json:"until"`
	}
	mistyped, err := Decode(line, &parsed)
	if err != nil {
		return Frame{}, err
	}
	if mistyped {
		// For a value of the wrong type, encoding/json leaves a pointer to "" where we want nil.
		var raw struct {
			ID       json.RawMessage `json:"msg_id"`
			Document json.RawMessage `json:"document"`
		}
		if _ = json.Unmarshal(line, &raw); !bytes.HasPrefix(raw.ID, []byte(`"`)) {
			parsed.ID = nil
		}
		if !bytes.HasPrefix(raw.Document, []byte(`"`)) {
			parsed.Document = nil
		}
	}
	if parsed.ID == nil {
		return Frame{}, nil
	}
	f := parsed.Frame
	if f.ID = *parsed.ID; parsed.Until != "" {
		f.Until, _ = time.Parse(time.RFC3339, parsed.Until) // an invalid time becomes zero, which is in the past
	}
	if !utf8.Valid(line) {
		return f, &handoff.Refusal{Reason: "the frame is not UTF-8"}
	}
	return f, nil
}
