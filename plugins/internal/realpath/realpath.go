// Package realpath resolves the symbolic links in a path, even if the file does not exist yet.
package realpath

import (
	"os"
	"path/filepath"
	"strings"
)

// Of returns the absolute path that path leads to. Unlike [filepath.EvalSymlinks], it
// follows a symbolic link even if its target does not exist yet, as a write would.
func Of(path string) string {
	const maxLinks = 40
	links := 0
	if !filepath.IsAbs(path) { // filepath.Abs would drop "link/.." before the link is followed.
		cwd, _ := os.Getwd()
		path = cwd + "/" + path
	}
	done, todo := "/", strings.Split(path, "/")
	for len(todo) > 0 {
		next := filepath.Join(done, todo[0])
		todo = todo[1:]
		target, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			done = next
			continue
		}
		if links++; filepath.IsAbs(target) {
			done = "/"
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	return done
}
