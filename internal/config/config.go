// Package config reads and checks adapterd.toml. Start reading at [Load]; handler.go has the keys of a handler.
//
// Unknown or ambiguous settings are errors, and are never ignored or guessed at. Each error names the
// file, the key and the fix.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// A Config is a checked config file, with defaults filled in.
type Config struct {
	// Path is absolute, or empty if there is no file.
	Path       string
	Name, Host string
	Retention  time.Duration
	MaxPending int64 // bytes
	MaxHops    int
	Handlers   []Handler // sorted by name
	Trust      map[string]identity.PublicKey
}

// file is the shape of the TOML.
type file struct {
	Name          string                 `toml:"name"`
	Host          string                 `toml:"host"`
	Retention     duration               `toml:"retention"`
	MaxPendingMiB count                  `toml:"max_pending_mib"`
	MaxHops       count                  `toml:"max_hops"`
	Handlers      map[string]handlerFile `toml:"handlers"`
	Mesh          meshFile               `toml:"mesh"`
}

type meshFile struct {
	Trust map[string]identity.PublicKey `toml:"trust"`
}

// DefaultPath returns the path of the config file that is read when the user names none. That file is never in the
// working directory, where a cloned repository could supply commands to run.
func DefaultPath() string {
	if base := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "xfer", "adapterd.toml")
	}
	if home, _ := os.UserHomeDir(); filepath.IsAbs(home) {
		return filepath.Join(home, ".config", "xfer", "adapterd.toml")
	}
	return ""
}

// Load reads the file at path. An empty path means the default file, if it exists.
func Load(path string) (*Config, error) {
	data, err := os.ReadFile(cmp.Or(path, DefaultPath()))
	if path == "" && errors.Is(err, fs.ErrNotExist) {
		return parse("", "")
	}
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	if path, err = filepath.Abs(cmp.Or(path, DefaultPath())); err != nil {
		return nil, err
	}
	c, err := parse(path, string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

// Dir returns the directory that relative paths in the file are relative to.
func (c *Config) Dir() string { return filepath.Dir(c.Path) }

// Errorf returns an error about a key of the file.
func (c *Config) Errorf(key, format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", c.Path, key, fmt.Errorf(format, args...))
}

func parse(path, text string) (*Config, error) {
	var f file
	// CRLF would otherwise survive inside multi-line strings.
	meta, err := toml.Decode(strings.ReplaceAll(text, "\r\n", "\n"), &f)
	if err != nil {
		return nil, explain(err)
	}
	if err := checkKeys(meta); err != nil {
		return nil, err
	}
	if f.Name != "" {
		if err := registry.CheckName(f.Name); err != nil {
			return nil, fmt.Errorf("name: %w", err)
		}
	}
	c := &Config{
		Path: path, Name: f.Name, Host: f.Host, Trust: f.Mesh.Trust,
		Retention:  cmp.Or(time.Duration(f.Retention), store.DefaultRetention),
		MaxPending: cmp.Or(int64(f.MaxPendingMiB)<<20, store.DefaultMaxPending),
		MaxHops:    cmp.Or(int(f.MaxHops), handoff.DefaultMaxHops),
	}
	guards, err := guardsAmong(f.Handlers)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(f.Handlers)) {
		h, err := f.Handlers[name].handler(name, guards[name])
		if err != nil {
			return nil, err
		}
		if h.Dir = c.Dir(); h.Git != "" {
			h.Git = c.resolve(h.Git)
		}
		c.Handlers = append(c.Handlers, h)
	}
	return c, nil
}

// resolve makes a path from the config file absolute. It expands a leading ~/, and resolves a relative path
// against the file's folder.
func (c *Config) resolve(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[2:])
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(c.Dir(), path)
}

func explain(err error) error {
	var syntax toml.ParseError
	switch {
	case !errors.As(err, &syntax):
		return fmt.Errorf("%s; adapterd.toml.example shows the form of each key", strings.TrimPrefix(err.Error(), "toml: "))
	case syntax.LastKey == "":
		return fmt.Errorf("line %d: %s", syntax.Position.Line, syntax.Message)
	}
	return fmt.Errorf("line %d: %s: %s", syntax.Position.Line, syntax.LastKey, syntax.Message)
}
