package service

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
)

// A tool is a manager's command, found and run in a given environment.
type tool struct {
	name    string
	environ []string
}

// run returns the tool's output, which its error also quotes.
func (t tool) run(ctx context.Context, args ...string) (string, error) {
	program, err := argv.Command{t.name}.Find(argv.Getenv(t.environ, "PATH"))
	if err != nil { // Drop Find's error, because its advice is about config files.
		return "", fmt.Errorf("%s is not on PATH", t.name)
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = t.environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		said := strings.Join(strings.Fields(string(out)), " ")
		return "", fmt.Errorf("%s %s: %w: %s", t.name, inert.Line(strings.Join(args, " ")), err, inert.Line(said))
	}
	return string(out), nil
}

// property returns the value of the first "key=value" or "key = value" line.
func property(out, key string) string {
	for line := range strings.Lines(out) {
		if k, value, _ := strings.Cut(line, "="); strings.TrimSpace(k) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
