// Package manualtest types the commands of the manual into a shell, exactly as they are printed.
package manualtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

var (
	fenced    = regexp.MustCompile("(?s)```(?:sh|\\w+ file=([\\w.]+))\n(.*?)```")
	command   = regexp.MustCompile(`(?s)[^\n]*<<'END'\n.*?\nEND\n|[^\n]+\n`)
	startsUp  = regexp.MustCompile(`^xfer up (\w+) .*&\n`)
	printsOut = regexp.MustCompile(`# prints: (.*)`)
)

// Root returns the folder that holds the README.
func Root() string {
	_, here, _, _ := runtime.Caller(0)
	return filepath.Join(here, "../../../..")
}

// Page returns the text of a page, such as "docs/guide.md".
func Page(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), path))
	expect.OK(t, err)
	return string(text)
}

// Section returns the text under one second-level heading of a page.
func Section(t testing.TB, path, heading string) string {
	t.Helper()
	_, rest, found := strings.Cut(Page(t, path), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("%s has no section %q", path, heading)
	}
	section, _, _ := strings.Cut(rest, "\n## ")
	return section
}

// A Block is a fenced block of shell commands, or the content of a file.
type Block struct {
	// File is the name after "file=" on the fence. It is empty for shell commands.
	File string
	Text string
}

// Blocks returns the blocks of text that a reader would type or save.
func Blocks(text string) (blocks []Block) {
	for _, found := range fenced.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, Block{File: found[1], Text: found[2]})
	}
	return blocks
}

// Commands splits a block into commands. A here-document that ends with END stays with its command.
func (b Block) Commands() []string { return command.FindAllString(b.Text, -1) }

// Promised returns the output that a command's "# prints:" comment promises, if it has one.
func Promised(command string) []string {
	if found := printsOut.FindStringSubmatch(command); found != nil {
		return found[1:]
	}
	return nil
}

// A Reader follows the manual in one shell.
type Reader struct {
	*testbed.Shell
	t   testing.TB
	bed *testbed.Bed
}

// NewReader starts a shell in the bed's home.
func NewReader(t testing.TB, b *testbed.Bed) *Reader {
	return &Reader{Shell: b.Shell(b.Program("sh")), t: t, bed: b}
}

// Follow saves each file and types each command. The blocks must promise some output.
func (r *Reader) Follow(blocks ...Block) {
	r.t.Helper()
	if !slices.ContainsFunc(blocks, func(b Block) bool { return Promised(b.Text) != nil }) {
		r.t.Error("no command has a result to check")
	}
	for _, block := range blocks {
		if block.File != "" {
			r.Do(0, fmt.Sprintf("cp %s %s", r.bed.Write("block", block.Text), block.File))
			continue
		}
		for _, line := range block.Commands() {
			r.Type(line)
		}
	}
}

// Type runs one command, which must succeed and print what its comment promises. It returns the output.
// A daemon that the command starts in the background is stopped at the end of the test.
func (r *Reader) Type(line string) string {
	r.t.Helper()
	if strings.HasPrefix(line, "go install ") { // scripts/check-installs tests that.
		return ""
	}
	out := r.Do(0, line, Promised(line)...)
	if up := startsUp.FindStringSubmatch(line); up != nil {
		// A command waits only half a second for a new name, and a busy test machine can take longer.
		b, name := r.bed, up[1]
		expect.Eventually(r.t, name+" to run", func() bool { return b.Try("", "status", name).Status == 0 })
		pid := b.Dir.Metadata(name).PID
		r.t.Cleanup(func() {
			if b.Dir.Metadata(name).PID == pid {
				b.Run("down", name)
			}
		})
	}
	return out
}
