package childout

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestLines(t *testing.T) {
	var got []string
	w := &Lines{Emit: func(line []byte) { got = append(got, string(line)) }}
	for _, piece := range []string{"a", "b\r\n\nc\n", strings.Repeat("x", 3*maxLine), "y\nlast"} {
		fmt.Fprint(w, piece)
	}
	w.Flush()
	w.Flush()
	if want := []string{"ab", "", "c", strings.Repeat("x", maxLine), "last"}; !slices.Equal(got, want) {
		t.Errorf("lines = %.20q, want %.20q", got, want)
	}
}

func TestTailKeepsTheEndAndAPanic(t *testing.T) {
	var tail Tail
	if got := tail.Suffix(); got != "" {
		t.Errorf("an empty tail gives %q", got)
	}
	tail.Add([]byte("panic: the cause"))
	for i := range 10_000 {
		tail.Add(fmt.Append(nil, "frame ", i))
	}
	tail.Add([]byte("\x1b[2Jend"))
	got := tail.Suffix()
	if !strings.HasPrefix(got, "; stderr: panic: the cause | …") || !strings.HasSuffix(got, `frame 9999 | \x1b[2Jend`) || len(got) > 2*tailSize {
		t.Errorf("Suffix = %q", got)
	}
}
