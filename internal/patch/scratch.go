package patch

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// maxContent bounds the changed files that are held in memory, in bytes.
const maxContent = 256 << 20

// A scratch is a temporary repository that can read the user's objects.
type scratch struct {
	git
	folder *durable.Scratch
	format string // sha1 or sha256
	// blobs holds the contents that are in memory, by id.
	blobs map[string][]byte
	size  int64
}

func newScratch(objects, format string) (*scratch, error) {
	folder, err := durable.NewScratch()
	if err != nil {
		return nil, err
	}
	dir := folder.Path
	s := &scratch{folder: folder, format: format, blobs: map[string][]byte{}}
	s.git = git{dir: dir, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_DIR=" + dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "LC_ALL=C"}}
	if _, err = s.run(nil, "init", "--quiet", "--bare", "--template=", "--object-format="+format); err == nil {
		err = borrowObjects(dir, objects)
	}
	if err != nil {
		folder.Remove()
		return nil, err
	}
	return s, nil
}

func borrowObjects(gitDir, objects string) error {
	return os.WriteFile(filepath.Join(gitDir, "objects", "info", "alternates"), []byte(objects+"\n"), 0o600)
}

// id returns the id that git gives an object.
func (s *scratch) id(kind string, content []byte) string {
	sum := sha1.New()
	if s.format == "sha256" {
		sum = sha256.New()
	}
	fmt.Fprintf(sum, "%s %d\x00", kind, len(content))
	sum.Write(content)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// hold keeps content in memory, and returns its id.
func (s *scratch) hold(content []byte) string {
	id := s.id("blob", content)
	if _, held := s.blobs[id]; !held {
		s.blobs[id], s.size = content, s.size+int64(len(content))
	}
	return id
}

func (s *scratch) drop(id string) {
	s.size -= int64(len(s.blobs[id]))
	delete(s.blobs, id)
}

// fits returns an error unless size more bytes, those of path, can be held.
func (s *scratch) fits(path string, size int64) error {
	if s.size+size <= maxContent {
		return nil
	}
	return fmt.Errorf("the changes are too large: with %s the changed files pass %d MiB; commit that file, or list it in .gitignore", handoff.ShowPath(path), maxContent>>20)
}

// load brings the contents of versions into memory.
func (s *scratch) load(versions []handoff.Version) error {
	var ids []byte
	var wanted []handoff.Version
	for _, v := range versions {
		if _, held := s.blobs[v.Object]; v.Exists() && !held {
			ids, wanted = fmt.Appendln(ids, v.Object), append(wanted, v)
		}
	}
	if wanted == nil {
		return nil
	}
	answers, err := s.line(ids, "cat-file", "--batch-check=%(objecttype) %(objectsize)")
	if err != nil {
		return err
	}
	var sizes []int64
	var total int64
	for i, answer := range strings.Split(answers, "\n") {
		size, err := strconv.ParseInt(strings.TrimPrefix(answer, "blob "), 10, 64)
		if err != nil {
			return fmt.Errorf("the content of %s (%s) is in neither the patch nor the repository", handoff.ShowPath(wanted[i].Path), wanted[i].Object)
		}
		sizes, total = append(sizes, size), total+size
		if err := s.fits(wanted[i].Path, total); err != nil {
			return err
		}
	}
	out, err := s.run(ids, "cat-file", "--batch")
	if err != nil {
		return err
	}
	for _, size := range sizes {
		_, out, _ = bytes.Cut(out, []byte("\n"))
		s.hold(out[:size:size])
		out = out[size+1:]
	}
	return nil
}

// save makes objects of the versions that are in memory.
func (s *scratch) save(versions []handoff.Version) error {
	var stream []byte
	for _, v := range versions {
		if content, held := s.blobs[v.Object]; held {
			stream = fmt.Appendf(stream, "blob\ndata %d\n%s\n", len(content), content)
		}
	}
	_, err := s.run(stream, "-c", "core.compression=1", "fast-import", "--quiet")
	return err
}

// pack returns a pack of saved versions, as deltas against base's files where that is smaller.
func (s *scratch) pack(base string, versions []handoff.Version) ([]byte, error) {
	var list []byte
	if base != "" {
		list = fmt.Appendf(list, "-%s\n", base)
	}
	for _, v := range versions {
		hint, _, _ := strings.Cut(v.Path[:min(len(v.Path), 1000)], "\n")
		list = fmt.Appendln(list, v.Object, hint)
	}
	return s.run(list, "pack-objects", "--quiet", "--stdout", "--no-reuse-object")
}

func (s *scratch) unpack(p *handoff.Patch) error {
	pack, err := base64.StdEncoding.DecodeString(p.Pack)
	if err == nil && len(pack) > 0 {
		_, err = s.run(pack, "index-pack", "--stdin", "--fix-thin")
	}
	if err != nil {
		return fmt.Errorf("the patch cannot be unpacked: %w", err)
	}
	return nil
}

// diff runs diff-tree between the two sides of changes, whose contents are objects.
func (s *scratch) diff(changes []handoff.Change, options ...string) ([]byte, error) {
	var entries [2][]byte
	for _, c := range changes {
		for side, v := range [2]handoff.Version{c.Before, c.After} {
			if v.Exists() {
				entries[side] = fmt.Appendf(entries[side], "%s %s\t%s\x00", v.Mode, v.Object, v.Path)
			}
		}
	}
	args := append([]string{"diff-tree", "-r", "--find-renames"}, options...)
	for _, side := range entries {
		os.Remove(filepath.Join(s.dir, "index"))
		if _, err := s.run(side, "update-index", "-z", "--index-info"); err != nil {
			return nil, err
		}
		tree, err := s.line(nil, "write-tree")
		if err != nil {
			return nil, err
		}
		args = append(args, tree)
	}
	return s.run(nil, args...)
}

// merge is git's three-way merge of texts.
func (s *scratch) merge(ours, base, theirs []byte) (merged []byte, clean bool, err error) {
	for name, content := range map[string][]byte{"ours": ours, "base": base, "theirs": theirs} {
		if err := os.WriteFile(filepath.Join(s.dir, name), content, 0o600); err != nil {
			return nil, false, err
		}
	}
	merged, err = s.run(nil, "merge-file", "--stdout", "ours", "base", "theirs")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 && exit.ExitCode() < 128 { // the number of conflicts
		return merged, false, nil
	}
	return merged, true, err
}

func versionsOf(changes []handoff.Change) (all []handoff.Version) {
	for _, c := range changes {
		for _, v := range []handoff.Version{c.Before, c.After} {
			if v.Exists() {
				all = append(all, v)
			}
		}
	}
	return all
}
