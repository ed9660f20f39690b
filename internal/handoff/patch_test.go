package handoff

import (
	"reflect"
	"strings"
	"testing"
)

var samplePatch = &Patch{Base: strings.Repeat("a", 40), Pack: "UEFDSw==\n", Changes: []Change{
	{Before: Version{"old\n", Regular, strings.Repeat("b", 40)}, After: Version{"caf\xe9 x", Executable, strings.Repeat("c", 40)}},
}}

func TestPatchCountsOnlyIfTheTermsAnnounceIt(t *testing.T) {
	block := samplePatch.String()
	for _, body := range []string{"", "no end", "text\r\n", block} {
		h := Handoff{ID: "a", Kind: Task, Document: body}
		h.Stamp(nil, &Terms{PatchSize: len(block)})
		h.Document += block
		if got := Split("a", h.Document).Patch; got != block || Body("a", h.Document) != body {
			t.Errorf("with the body %q: the block is %q, and the body %q", body, got, Body("a", h.Document))
		}
		if got := Split("another", h.Document).Patch; got != "" {
			t.Errorf("another Handoff's stamp gives the block %q", got)
		}
		if want := `renamed "old\n" -> "caf\xe9 x"` + "\n"; !strings.HasSuffix(Shown("a", h.Document), want) {
			t.Errorf("shown as %q", Shown("a", h.Document))
		}
	}
}

func FuzzParsePatch(f *testing.F) {
	f.Add(samplePatch.String())
	f.Add(new(Patch).String())
	f.Fuzz(func(t *testing.T, block string) {
		p, err := ParsePatch(block)
		if err != nil {
			return
		}
		if again, err := ParsePatch(p.String()); err != nil || !reflect.DeepEqual(p, again) {
			t.Errorf("%s comes back as %+v, %v", p.Describe(), again, err)
		}
	})
}
