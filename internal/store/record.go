package store

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// The values of Record.Transport.
const (
	Local = "local"
	Mesh  = "mesh"
	// Link marks a record that came over a link. Its From ends in @ and the link's name.
	Link = "link"
)

const recordVersion = 1

// A Record is one stored Handoff. The first eight fields are the keys that pi-xfer writes, and the rest are ours.
type Record struct {
	ID         string  `json:"id"`
	From       string  `json:"from,omitempty"`
	To         string  `json:"to"`
	Summary    string  `json:"summary,omitempty"`
	File       string  `json:"file,omitempty"`
	Document   *string `json:"document"`
	Transport  string  `json:"transport"`
	ReceivedAt Time    `json:"received_at"`

	V       int           `json:"v"`
	Seq     int64         `json:"seq"`
	Kind    handoff.Kind  `json:"kind"`
	Sender  handoff.Label `json:"sender"`
	ReplyTo string        `json:"reply_to,omitempty"`
	// The fields from Status to AnsweredBy are copied from the terms in the document's stamp. Deadline is adjusted
	// to this machine's clock.
	Status     string `json:"status,omitempty"`
	Thread     string `json:"thread,omitempty"`
	Deadline   Time   `json:"deadline,omitzero"`
	Urgent     bool   `json:"urgent,omitempty"`
	AnsweredBy string `json:"answered_by,omitempty"`
	Hops       int    `json:"hops,omitempty"`
	// Group is set on a task that comes from a group's pool, and Turn on a member's copy of that task. Both values
	// come from the pool's queue, and never from a sender.
	Group string `json:"group,omitempty"`
	Turn  int    `json:"turn,omitempty"`
	// LinkID identifies the machine that sent the record, if the record came over a link.
	LinkID string `json:"link_id,omitempty"`
	// DocumentError says why Document is null. If the cause is that the
	// document is not UTF-8, DocumentBytes holds it.
	DocumentError string `json:"document_error,omitempty"`
	DocumentBytes []byte `json:"document_base64,omitempty"`
	// Integrity is "mismatch" if the document differs from its docSha256.
	Integrity string `json:"integrity,omitempty"`
}

// Text returns the document, or "" if there is none.
func (r *Record) Text() string {
	if r.Document == nil {
		return ""
	}
	return *r.Document
}

// Handoff returns the message that r holds.
func (r *Record) Handoff() handoff.Handoff {
	return handoff.Handoff{ID: r.ID, From: r.From, To: r.To, Kind: r.Kind, ReplyTo: r.ReplyTo, Summary: r.Summary, Document: r.Text(), Hops: r.Hops}
}

// RecordOf returns the Record that stores h. The Record has no label yet.
func RecordOf(h *handoff.Handoff, transport string) *Record {
	return &Record{
		ID: h.ID, From: h.From, To: h.To, Summary: h.Summary, Document: &h.Document,
		Transport: transport, Kind: h.Kind, ReplyTo: h.ReplyTo, Hops: h.Hops,
	}
}

// Body returns the document without its stamps.
func (r *Record) Body() string { return handoff.Body(r.ID, r.Text()) }

// Terms returns the task terms in r's stamp, and reports whether there are any.
func (r *Record) Terms() (handoff.Terms, bool) { return handoff.TermsOf(r.ID, r.Text()) }

// ReadTerms copies the terms from r's stamp into the fields from Status to AnsweredBy.
func (r *Record) ReadTerms() {
	terms, _ := r.Terms()
	r.Status, r.Thread, r.Deadline, r.Urgent, r.AnsweredBy = terms.Status, terms.Thread, Time{terms.Deadline}, terms.Urgent, terms.AnsweredBy
}

// Origin returns the address that r claims to come from. Replies go to that address.
func (r *Record) Origin() handoff.Address {
	switch at := strings.LastIndexByte(r.From, '@'); {
	case r.Transport == Mesh:
		return handoff.Address{Name: r.From, Route: handoff.Mesh}
	case r.Transport == Link && at >= 0:
		return handoff.Address{Name: r.From[:at], Route: handoff.Route(r.From[at+1:])}
	}
	return handoff.Address{Name: r.From}
}

// ParseRecord reads one line of an Inbox. A record that pi-xfer stored gets
// its kind from its document, and the label "legacy".
func ParseRecord(line []byte) (Record, error) {
	var loose struct {
		Record
		ID *string `json:"id"`
	}
	// pi-xfer may store any JSON type as "from" or "summary".
	if _, err := wire.Decode(line, &loose); err != nil {
		return Record{}, errors.New("it is not JSON")
	}
	if loose.ID == nil {
		return Record{}, errors.New("it has no id")
	}
	if !utf8.Valid(line) {
		return Record{}, errors.New("it is not UTF-8")
	}
	r := loose.Record
	r.ID = *loose.ID
	// Records of pi-xfer and of format version 1 have their terms only in the stamp, and not as keys.
	deadline := r.Deadline
	if r.ReadTerms(); !deadline.IsZero() && !r.Deadline.IsZero() {
		r.Deadline = deadline
	}
	if r.V == 0 {
		r.Kind = handoff.KindOf(r.Text())
		r.Sender = handoff.Label{Claimed: r.From, Verification: handoff.Unverified, Reason: handoff.Legacy}
	}
	return r, nil
}

// labelled adds the keys "kind" and "sender" to a line that pi-xfer stored, with the values that ParseRecord
// derived. It returns our own lines unchanged.
func labelled(line []byte, r *Record) []byte {
	if r.V != 0 {
		return line
	}
	ours, _ := wire.Encode(struct { // cannot fail: it holds only strings
		Kind   handoff.Kind  `json:"kind"`
		Sender handoff.Label `json:"sender"`
	}{r.Kind, r.Sender})
	return slices.Concat(line[:len(line)-1], []byte(","), bytes.TrimSpace(ours[1:]))
}

// A Time is written as pi-xfer writes it: in UTC, with three decimals.
type Time struct {
	time.Time
}

// Now returns the current Time.
func Now() Time { return Time{time.Now()} }

// String returns t as it is stored.
func (t Time) String() string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

// MarshalJSON implements json.Marshaler.
func (t Time) MarshalJSON() ([]byte, error) { return []byte(`"` + t.String() + `"`), nil }

// UnmarshalJSON sets t to zero if it cannot parse the time. It never fails, because a bad timestamp must not make
// a Handoff unreadable.
func (t *Time) UnmarshalJSON(data []byte) error {
	t.Time, _ = time.Parse(time.RFC3339, string(bytes.Trim(data, `"`)))
	return nil
}
