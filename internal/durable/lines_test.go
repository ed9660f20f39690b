package durable

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestLinesBackGivesEveryLineAndItsOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parts []string
		for _, length := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 80, 8191, 8192, 40000}), 0, 8).Draw(t, "lengths") {
			parts = append(parts, strings.Repeat("x", length))
		}
		text := strings.Join(parts, "\n")
		var got []string
		end := int64(len(text))
		err := LinesBack(strings.NewReader(text), end, func(offset int64, line []byte) bool {
			if offset+int64(len(line)) != end {
				t.Fatalf("a line of %d bytes at %d does not end at %d", len(line), offset, end)
			}
			got, end = append(got, string(line)), offset
			return true
		})
		if slices.Reverse(got); err != nil || !slices.Equal(got, slices.Collect(strings.Lines(text))) {
			t.Fatalf("got %d lines and the error %v, from %d parts", len(got), err, len(parts))
		}
	})
}
