package handoff

import "testing"

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]Address{
		"lead":      {Name: "lead"},
		"lead@mesh": {Name: "lead", Route: Mesh},
		"a@b@box":   {Name: "a@b", Route: "box"},
		"me@home":   {Name: "me@home"},
		"me@":       {Name: "me@"},
		"@team":     {Name: "team", Group: true},
		"@mesh":     {Name: "mesh", Group: true},
	} {
		got := ParseAddress(text, func(name string) bool { return name == "box" })
		if got != want || got.String() != text {
			t.Errorf("%q: got %+v, which prints as %q", text, got, got)
		}
	}
}
