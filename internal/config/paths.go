package config

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// Paths returns the path of the config file, and the paths that its handlers are known to use: their programs, their
// repositories, and the folders and files of the built-in plugins.
func (c *Config) Paths() []string {
	paths := []string{c.Path}
	for _, h := range c.Handlers {
		var keys struct {
			Dir, Path string
			Command   argv.Command
		}
		_ = json.Unmarshal(h.Config, &keys) // In other plugins these keys may have other types, so errors are ignored.
		named := []string{h.Git, keys.Dir, keys.Path}
		for _, command := range []argv.Command{h.Plugin, keys.Command} {
			if len(command) > 0 && strings.Contains(command[0], "/") {
				named = append(named, command[0])
			}
		}
		for _, path := range named {
			if path != "" {
				paths = append(paths, c.resolve(path))
			}
		}
	}
	return paths
}

// StartFiles returns the files that h's plugin is assumed to read only at startup. These are any script in its
// command line, and the value of each key in its config table that ends in _file.
func (h Handler) StartFiles() (paths []string) {
	for _, word := range h.Plugin {
		if slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".pl", ".php", ".jar", ".sh"}, filepath.Ext(word)) {
			paths = append(paths, word)
		}
	}
	var table map[string]json.RawMessage
	_ = json.Unmarshal(h.Config, &table) // Config may be empty.
	for _, key := range slices.Sorted(maps.Keys(table)) {
		var path string
		if strings.HasSuffix(strings.ToLower(key), "_file") && json.Unmarshal(table[key], &path) == nil {
			paths = append(paths, path)
		}
	}
	for i, path := range paths {
		if !filepath.IsAbs(path) {
			paths[i] = filepath.Join(h.Dir, path)
		}
	}
	return paths
}
