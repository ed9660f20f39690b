// Package launch handles the config keys command, dir and env, for the built-in plugins that run a
// program. [Config.Locate] turns the keys into a [Program].
package launch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// Config holds the three keys. A plugin embeds it in its own config struct.
type Config struct {
	Command argv.Command      `json:"command"`
	Dir     string            `json:"dir"`
	Env     map[string]string `json:"env"`
}

// A Program is a command whose executable has been found, with its working directory and environment.
type Program struct {
	Path string
	Args []string
	Dir  string
	Env  []string
}

// Locate validates the keys and finds the program. A missing program or directory may appear later, so
// those two errors are marked with [sdk.RetryAfter].
func (c Config) Locate(handler sdk.Config) (p Program, err error) {
	p.Env = os.Environ()
	for _, key := range slices.Sorted(maps.Keys(c.Env)) {
		if key == "" || strings.ContainsAny(key, "=\x00") || strings.Contains(c.Env[key], "\x00") {
			return p, fmt.Errorf(`env: %q cannot be set; write env = { NAME = "value" }, with no NUL character`, key)
		}
		p.Env = append(p.Env, key+"="+c.Env[key])
	}
	p.Env = append(p.Env, "XFER_HANDLER="+handler.Handler)

	if p.Dir = c.Dir; !filepath.IsAbs(p.Dir) {
		p.Dir = filepath.Join(handler.Dir, p.Dir, ".")
	}
	if info, err := os.Stat(p.Dir); err != nil || !info.IsDir() {
		return p, sdk.RetryAfter(fmt.Errorf("dir: %q is not a directory; create it, or correct the path", p.Dir), time.Second)
	}
	if p.Path, err = c.Command.Locate(handler.Dir, p.Env); err != nil {
		return p, sdk.RetryAfter(fmt.Errorf("command: %w", err), time.Second)
	}
	p.Args = c.Command[1:]
	return p, nil
}

// Name returns the program's name, for error messages.
func (p Program) Name() string { return filepath.Base(p.Path) }

// Command returns an exec.Cmd that runs the program for h, with env added to its environment. The
// program runs in h.Dir if that is set.
func (p Program) Command(ctx context.Context, h sdk.Handoff, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.Path, p.Args...)
	cmd.Dir = cmp.Or(h.Dir, p.Dir)
	cmd.Env = slices.Concat(p.Env, env, []string{"XFER_HOPS=" + strconv.Itoa(h.Hops+1)})
	return cmd
}
