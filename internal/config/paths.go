package config

import (
	"encoding/json"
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
