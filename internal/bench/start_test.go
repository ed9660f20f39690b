//go:build linux

package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// emptyProgram builds a Go program that does nothing, as the product is built.
func emptyProgram(b *testing.B, bed *testbed.Bed) string {
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", bed.Path("empty"), bed.Write("empty.go", "package main\n\nfunc main() {}\n"))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	return bed.Path("empty")
}

// whole returns a measure of one whole run of a program, which must print want.
// Its streams are files, so that the measure has no pipes or goroutines in it.
func whole(b *testing.B, bed *testbed.Bed, stdin, want, program string, args ...string) func() float64 {
	input := bed.Write(fmt.Sprint("stdin-", lastID.Add(1)), stdin)
	return func() float64 {
		in, inErr := os.Open(input)
		out, outErr := os.Create(bed.Path("stdout"))
		expect.OK(b, errors.Join(inErr, outErr))
		defer in.Close()
		defer out.Close()
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = bed.Home, bed.Env, in, out, out
		var err error
		took := timed(func() { err = cmd.Run() })()
		if got := bed.Read("stdout"); err != nil || !strings.Contains(got, want) || want == "" && got != "" {
			b.Fatalf("%q: %v: %s", args, err, got)
		}
		return took
	}
}

// BenchmarkStart holds whole commands of an attached agent against an empty Go
// program. Each send is verified by callback, and synced.
func BenchmarkStart(b *testing.B) {
	bed := testbed.New(b)
	bed.Up("a")
	bed.Up("w")
	bed.Run("attach", "--name", "a")
	xfer, file := testbed.Build(b, "cmd/xfer", false), bed.Write("plan.md", document(1024))
	got := interleave(301,
		whole(b, bed, "", "", emptyProgram(b, bed)),
		whole(b, bed, "", `"method":"callback"`, xfer, "tell", "w", "Note", "--file", file, "--json"),
		whole(b, bed, "", `"method":"callback"`, xfer, "ask", "w", "Review", "--file", file, "--json"),
		whole(b, bed, `{"hook_event_name":"PostToolUse","session_id":"s","cwd":"/"}`, "", xfer, "hook", "--host", "claude"),
		whole(b, bed, "", " delivered", bed.Binary, "send", "w", file, "Review", "--kind", "task"))
	for i, name := range []string{"xfer-tell", "xfer-ask", "xfer-hook", "xfer-adapterd-send"} {
		compare(b, name+"/empty", "ms", got[i+1], got[0])
	}
}
