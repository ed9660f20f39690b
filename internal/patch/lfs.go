package patch

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// For a file in Git LFS, git stores only a pointer. The file may be on no server yet, so
// a patch carries it as an object of its own.

// lfsPointer finds the hash in a pointer, which is a file of less than 1,024 bytes.
var lfsPointer = regexp.MustCompile(`(?m)^version https://git-lfs\.github\.com/spec/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})$`)

// storeLFS stores the content of each LFS file that revisions add as a git object, and returns the objects' ids.
// revisions are those of the scratch repository.
func (c *Checkout) storeLFS(revisions []string) ([]string, error) {
	store := filepath.Join(absolute(c.commonDir, cmp.Or(c.settings["lfs.storage"], "lfs")), "objects")
	if !durable.Exists(store) {
		return nil, nil
	}
	small, err := c.scratch.run(lines(revisions...), "rev-list", "--objects", "--no-object-names", "--filter=blob:limit=1024", "--filter=object:type=blob", "--stdin")
	if err != nil {
		return nil, err
	}
	contents, err := c.scratch.run(small, "cat-file", "--batch")
	var paths []string
	for _, match := range lfsPointer.FindAllSubmatch(contents, -1) {
		hash := string(match[1])
		if path := filepath.Join(store, hash[:2], hash[2:4], hash); durable.Exists(path) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	ids, err := c.scratch.line(lines(paths...), "hash-object", "-w", "--no-filters", "--stdin-paths")
	return strings.Fields(ids), err
}

// loadLFS adds the objects that storeLFS made to this repository's LFS store.
func (g git) loadLFS(ids []string) error {
	for _, id := range ids {
		content, err := g.run(nil, "cat-file", "blob", id)
		if err == nil {
			err = g.do(content, "lfs", "clean")
		}
		if err != nil {
			return fmt.Errorf("the patch has a file for Git LFS, which cannot be stored; check that git-lfs is installed: %w", err)
		}
	}
	return nil
}
