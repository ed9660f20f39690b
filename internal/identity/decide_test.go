package identity

import (
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

func TestDecide(t *testing.T) {
	p := &handoff.Process{PID: 7}
	for _, tt := range []struct {
		want string
		Evidence
	}{
		{"verified (process)", Evidence{Claim: "a", Process: p, Relation: Self}},
		{"verified (descendant)", Evidence{Claim: "a", Process: p, Relation: Descends}},
		{"verified (callback)", Evidence{Claim: "a", Process: p, Relation: Unrelated, Callback: Passed}},
		{"verified (callback)", Evidence{Claim: "a", Relation: Unrelated, Callback: Passed}},
		{"verified (signature)", Evidence{Claim: "a", Mesh: true, Signature: Passed}},
		{"unverified (no-claim)", Evidence{}},
		{"unverified (no-claim)", Evidence{Claim: "unknown", Process: p, Relation: Self}},
		{"unverified (no-such-peer)", Evidence{Claim: "a", Process: p}},
		{"unverified (not-holder)", Evidence{Claim: "a", Process: p, Relation: Unrelated}},
		{"unverified (not-holder)", Evidence{Claim: "a", Process: p, Relation: Unrelated, Signature: Passed}},
		{"unverified (no-credentials)", Evidence{Claim: "a", Relation: Self}},
		{"unverified (relayed)", Evidence{Claim: "a", Process: p, Relation: Self, Relayed: true, Callback: Passed}},
		{"unverified (denied)", Evidence{Claim: "a", Process: p, Relation: Unrelated, Callback: Failed}},
		{"unverified (no-answer)", Evidence{Claim: "a", Process: p, Relation: Unrelated, Callback: Inconclusive}},
		{"unverified (unsigned)", Evidence{Claim: "a", Mesh: true, Process: p, Relation: Self, Callback: Passed}},
		{"unverified (unknown-key)", Evidence{Claim: "a", Mesh: true, Signature: Inconclusive}},
		{"unverified (bad-signature)", Evidence{Claim: "a", Mesh: true, Signature: Failed}},
	} {
		tt.HolderKind = "pi"
		label := Decide(tt.Evidence)
		_, ok := label.Proven()
		if label.String() != tt.want || label.Claimed != tt.Claim || label.Explain() == "" {
			t.Errorf("%+v: got %v, want %s", tt.Evidence, label, tt.want)
		}
		if ok != (label.Name != "") || ok != (label.Kind != "") || ok != (label.Reason == "") {
			t.Errorf("%s has the wrong keys: %#v", tt.want, label)
		}
	}
}
