package sdktest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// Verified returns the label of a sender that was proven to be name, with the method "process".
func Verified(name string) sdk.Sender {
	return sdk.Sender{Claimed: name, Method: "process"}
}

// Unverified returns the label of a sender that claimed a name it does not hold.
func Unverified(claimed string) sdk.Sender {
	return sdk.Sender{Claimed: claimed, Reason: "not-holder"}
}

var lastSeq atomic.Int64

// Handoff returns h with its empty fields filled in as the daemon would fill them, and with a matching
// Record. By default the result is the first attempt at a notification to "worker", with a new id, from
// a sender that gave no name.
//
// If only one of Body and Document is set, the other gets the same text. If both are set, Document must
// end with Body.
func Handoff(h sdk.Handoff) sdk.Handoff {
	seq := lastSeq.Add(1)
	h.ID = cmp.Or(h.ID, fmt.Sprintf("test-%d", seq))
	h.To = cmp.Or(h.To, "worker")
	h.Document, h.Body = cmp.Or(h.Document, h.Body), cmp.Or(h.Body, h.Document)
	h.Kind = cmp.Or(h.Kind, sdk.Notification)
	h.Transport = cmp.Or(h.Transport, "local")
	h.Attempt, h.Round = cmp.Or(h.Attempt, 1), cmp.Or(h.Round, 1)
	h.Sender = cmp.Or(h.Sender, sdk.Sender{Claimed: "unknown", Reason: "no-claim"})
	if h.ReceivedAt.IsZero() {
		h.ReceivedAt = time.Now()
	}
	h.ReceivedAt = h.ReceivedAt.UTC().Truncate(time.Millisecond)
	h.Deadline = h.Deadline.UTC().Truncate(time.Millisecond)

	r := record{
		ID: h.ID, From: h.Sender.Claimed, To: h.To, Summary: h.Summary, Transport: h.Transport,
		ReceivedAt: h.ReceivedAt.Format("2006-01-02T15:04:05.000Z"),
		V:          1, Seq: seq, Kind: h.Kind, ReplyTo: h.ReplyTo, DocumentError: h.DocumentError,
		Status: h.Status, Thread: h.Thread, Deadline: h.Deadline, Hops: h.Hops,
		Sender: label{Claimed: h.Sender.Claimed, Verification: "unverified", Reason: h.Sender.Reason},
	}
	h.Thread = cmp.Or(h.Thread, h.ID)
	if name, ok := h.Sender.Verified(); ok {
		r.Sender = label{Claimed: name, Verification: "verified", Name: name, Method: h.Sender.Method, Kind: "adapterd"}
	}
	if h.DocumentError == "" {
		r.Document = &h.Document
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(r) // Strings and integers always encode.
	h.Record = bytes.TrimSuffix(line.Bytes(), []byte("\n"))
	return h
}

// record is a line of the Inbox.
type record struct {
	ID            string     `json:"id"`
	From          string     `json:"from,omitempty"`
	To            string     `json:"to"`
	Summary       string     `json:"summary,omitempty"`
	Document      *string    `json:"document"`
	Transport     string     `json:"transport"`
	ReceivedAt    string     `json:"received_at"`
	V             int        `json:"v"`
	Seq           int64      `json:"seq"`
	Kind          sdk.Kind   `json:"kind"`
	Sender        label      `json:"sender"`
	ReplyTo       string     `json:"reply_to,omitempty"`
	DocumentError string     `json:"document_error,omitempty"`
	Status        sdk.Status `json:"status,omitempty"`
	Thread        string     `json:"thread,omitempty"`
	Deadline      time.Time  `json:"deadline,omitzero"`
	Hops          int        `json:"hops,omitempty"`
}

type label struct {
	Claimed      string `json:"claimed"`
	Verification string `json:"verification"`
	Name         string `json:"name,omitempty"`
	Method       string `json:"method,omitempty"`
	Kind         string `json:"kind,omitempty"`
	Reason       string `json:"reason,omitempty"`
}
