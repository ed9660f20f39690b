package config

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
)

// Paths returns the file's own path, and those that its handlers are known to use:
// their programs, repositories, and the folders and files of the built-in plugins.
func (c *Config) Paths() []string {
	paths := []string{c.Path}
	for _, h := range c.Handlers {
		var keys struct {
			Dir, Path string
			Command   argv.Command
		}
		_ = json.Unmarshal(h.Config, &keys) // another plugin's keys may mean anything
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

// StartFiles returns the files that h's plugin is taken to read only as it starts: a script
// among its arguments, and the value of each key of its table that ends in _file.
func (h Handler) StartFiles() (paths []string) {
	for _, word := range h.Plugin {
		if slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".pl", ".php", ".jar", ".sh"}, filepath.Ext(word)) {
			paths = append(paths, word)
		}
	}
	var table map[string]json.RawMessage
	_ = json.Unmarshal(h.Config, &table) // It may be empty.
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
