package handoff

import (
	"regexp"
	"testing"
	"time"
)

func TestHashes(t *testing.T) {
	h := Handoff{Summary: "Review", Kind: Task, Document: "kind: task\nhi"}
	if got := HashDocument(h.Document); got != "1c3b10df71a98d9c0b990d34eab9be74955c66706ded5c7df93032fb3d680faa" {
		t.Errorf("docSha256 = %s", got)
	}
	// The vector of docs/internals/protocol.md, made with printf and sha256sum.
	if got := h.Digest(); got != "a927c7608321788294b727b3a8fba39bcf9c1cb0a8d8821d83089078e011f2c9" {
		t.Errorf("digest = %s", got)
	}
}

func TestIDs(t *testing.T) {
	if got := DeriveID(time.UnixMilli(1767225600000), 35); got != "mjuohs00-00000z" {
		t.Errorf("got %s", got)
	}
	if id := NewID(); !regexp.MustCompile(`^[0-9a-z]{8,9}-[0-9a-z]{6}$`).MatchString(id) || !IsOurID(id) || id == NewID() {
		t.Errorf("got %s", id)
	}
	for _, id := range []string{"", "notes", "mjuohs00-../../", "mjuohs00-abcdef-/../../x"} {
		if IsOurID(id) {
			t.Errorf("%q passes for ours", id)
		}
	}
}
