// Package wire defines what peers say to each other over a Unix socket. It
// is pi-xfer's protocol, plus frames that pi-xfer's peers ignore.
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

// MaxFrame is the most bytes in one frame, its newline included.
const MaxFrame = 1 << 20

// Frame types. Only TypeNotify is pi-xfer's.
const (
	TypeNotify  = "xfer-notify"  // store this Handoff
	TypeIntent  = "xfer-intent"  // to my own daemon: I am about to send this
	TypeConfirm = "xfer-confirm" // to a claimed holder: did you send me this?
	TypeSign    = "xfer-sign"    // to my own daemon: sign this for the Mesh
	TypeAttach  = "xfer-attach"  // let this process tree speak as you
	TypeDetach  = "xfer-detach"  // end the attachment
	TypeStatus  = "xfer-status"  // describe your state
	TypeReload  = "xfer-reload"  // read your config again
	TypeStop    = "xfer-stop"    // stop, as at SIGTERM
	TypeDrain   = "xfer-drain"   // begin no attempt before Until; with no Until, stop when all have ended
	TypeRefresh = "xfer-refresh" // your description or handlers' marks changed on disk
	TypeWatch   = "xfer-watch"   // keep this connection open, however long it is silent
	TypeYield   = "xfer-yield"   // to a command that has borrowed a name: give it back
)

// A Frame is one line from the side that connected.
type Frame struct {
	Type    string `json:"type"`
	ID      string `json:"msg_id"`
	From    string `json:"from,omitempty"`
	Summary string `json:"summary,omitempty"`
	// File is the path of the document. Document counts only without it.
	File      string       `json:"file,omitempty"`
	Document  *string      `json:"document,omitempty"`
	DocSHA256 string       `json:"docSha256,omitempty"`
	Via       string       `json:"via,omitempty"`
	Kind      handoff.Kind `json:"kind,omitempty"`
	ReplyTo   string       `json:"reply_to,omitempty"`
	Hops      int          `json:"hops,omitempty"`
	// Verified asks for a temporary refusal in place of an unverified label.
	Verified bool `json:"verified,omitempty"`
	// Link is set, by the process that holds a link, on what came over it.
	Link *LinkWord `json:"link,omitempty"`

	To     string    `json:"to,omitempty"`     // intent, confirm, sign
	Digest string    `json:"digest,omitempty"` // intent, confirm, sign
	Until  time.Time `json:"until,omitzero"`   // refresh, drain
	PID    int       `json:"pid,omitempty"`    // attach
	// ASCII makes the line hold no other characters. pi-xfer decodes each read by
	// itself, and so damages a character that falls across two.
	ASCII bool `json:"-"`
}

// FrameFor returns a frame that carries h, all but its document.
func FrameFor(frameType string, h *handoff.Handoff) Frame {
	return Frame{Type: frameType, ID: h.ID, From: h.From, Summary: h.Summary, Kind: h.Kind, ReplyTo: h.ReplyTo, Hops: h.Hops}
}

// Line returns f as it is sent.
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

// ParseFrame reads one line as leniently as pi-xfer does: a field of the wrong
// type counts as absent, and a blank line, a value that is not an object, or
// an object with no string msg_id gives a Frame with no Type, to be ignored.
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
		// A mistyped value leaves a pointer to "", where it should leave none.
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
		f.Until, _ = time.Parse(time.RFC3339, parsed.Until) // the zero time has passed
	}
	if !utf8.Valid(line) {
		return f, &handoff.Refusal{Reason: "the frame is not UTF-8"}
	}
	return f, nil
}
