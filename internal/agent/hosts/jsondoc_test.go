package hosts

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Any layout of an object keeps its other members and its comments through an
// insertion and a removal.
func TestJSONDoc_EditsKeepTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gap := func() string {
			return rapid.SampledFrom([]string{"", " ", "\n", "\r\n\t", " // note, }\n", "/* note */", "\n// note\n  "}).Draw(t, "gap")
		}
		want, text := map[string]int{"new": 9}, "{"
		count := rapid.IntRange(0, 3).Draw(t, "members")
		for i := range count {
			want[fmt.Sprint(i)] = i
			text += fmt.Sprintf(`%s"%d": %[2]d%s`, gap(), i, gap())
			if i < count-1 || rapid.Bool().Draw(t, "trailing comma") {
				text += ","
			}
		}
		text += gap() + "}"
		d := parseJSON([]byte(text))
		check := func() {
			var got map[string]int
			if d.err != nil || !decode(&d.root, &got) || !reflect.DeepEqual(got, want) || strings.Count(d.text, "note") != strings.Count(text, "note") {
				t.Fatalf("%q became %q (%v), want %v and every comment", text, d.text, d.err, want)
			}
		}
		d.insert(&d.root, "new", encode(9))
		check()
		for len(want) > 0 {
			victim := rapid.SampledFrom(items(&d.root)).Draw(t, "victim")
			delete(want, victim.key)
			d.remove(&d.root, victim.value)
			check()
		}
	})
}
