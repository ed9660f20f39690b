package patch

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
)

// This file puts a change's objects into a patch, and takes them out again.

// maxContent limits the total size of the changed files, in bytes.
const maxContent = 256 << 20

func errTooLarge(path string) error {
	return fmt.Errorf("the changes are too large: with %s the changed files pass %d MiB; commit that file, or list it in .gitignore", handoff.ShowPath(path), maxContent>>20)
}

// Seal packs d into a patch. The patch also carries commits, which must lead up to d.Base. The receiver must have
// the parents of those commits, or d.Base itself if commits is empty.
func (c *Checkout) Seal(d Delta, commits []handoff.Commit) (*handoff.Patch, error) {
	p := &handoff.Patch{Base: d.Base, Commits: commits}
	if d.Empty() && len(commits) == 0 {
		return p, nil
	}
	_, err := c.commit(node{"before", d.Base, State{d.Base, d.Before}}, node{"after", "before", d.Result()})
	if err != nil {
		return nil, err
	}
	known, err := c.parents(commits)
	if err != nil {
		return nil, err
	}
	added := append([]string{"after"}, known...)
	if len(commits) == 0 {
		if added = []string{"after", "^before"}; d.Base != "" {
			known = []string{"^" + d.Base}
		}
	}
	if p.LFS, err = c.storeLFS(added); err != nil {
		return nil, err
	}
	pack, err := c.scratch.run(lines(slices.Concat([]string{"after"}, p.LFS, known)...), "pack-objects", "--quiet", "--stdout", "--revs", "--thin", "--delta-base-offset")
	if err != nil {
		return nil, err
	}
	p.SetPack(pack)
	p.Changes, err = c.list(d)
	return p, err
}

// SealAlone is like [Checkout.Seal], for a receiver that may lack d's Base. The patch has
// both versions of each file in full.
func (c *Checkout) SealAlone(d Delta) (*handoff.Patch, error) {
	p, err := c.Seal(Delta{Before: d.Before, After: d.After}, nil)
	if err == nil {
		p.Base = d.Base
	}
	return p, err
}

// parents returns the parents of commits that are not themselves in commits. Each has the prefix ^,
// which makes git exclude it.
func (c *Checkout) parents(commits []handoff.Commit) (excluded []string, err error) {
	if len(commits) == 0 {
		return nil, nil
	}
	ids, own := []string{}, map[string]bool{}
	for _, commit := range commits {
		ids, own[commit.ID] = append(ids, commit.ID), true
	}
	out, err := c.work.line(lines(ids...), "rev-list", "--no-walk", "--parents", "--stdin")
	for id := range strings.FieldsSeq(out) {
		if !own[id] {
			excluded = append(excluded, "^"+id)
		}
	}
	return excluded, err
}

// Unpushed returns the commits of HEAD that are on no remote, newest first. It returns none if the repository has no
// remote branch. If the commits are too large for a patch, it returns none and sets tooLarge.
func (c *Checkout) Unpushed() (commits []handoff.Commit, tooLarge bool, err error) {
	if remote, err := c.git.line(nil, "for-each-ref", "--count=1", "refs/remotes"); remote == "" || c.head == "" {
		return nil, false, err
	}
	fields, err := c.git.fields("rev-list", "--no-commit-header", "--format=%H %s%x00", c.head, "--not", "--remotes")
	for _, field := range fields {
		if id, subject, ok := strings.Cut(strings.TrimPrefix(field, "\n"), " "); ok {
			commits = append(commits, handoff.Commit{ID: id, Subject: strings.ToValidUTF8(subject[:min(len(subject), 200)], "")})
		}
	}
	if err != nil || len(commits) == 0 {
		return nil, false, err
	}
	usage, err := c.git.line(nil, "rev-list", "--objects", "--disk-usage", "--missing=allow-promisor", c.head, "--not", "--remotes")
	if size, _ := strconv.Atoi(usage); size > maxContent {
		return nil, true, err
	}
	return commits, false, err
}

// Unpack validates p's paths and size, and makes its objects available to c. It does nothing if p is nil.
func (c *Checkout) Unpack(p *handoff.Patch) error {
	if p == nil {
		return nil
	}
	versions := DeltaOf(p).versions()
	for _, v := range versions {
		if err := c.checkPath(v.Path); err != nil {
			return err
		}
	}
	err := c.work.unpack(p, "index-pack", "--stdin", "--fix-thin")
	if err == nil {
		_, err = c.largest(versions)
	}
	if err != nil && !c.Has(p.Base) {
		return c.need(p.Base)
	}
	return err
}

// unpack gives p's pack to a command that stores it, and then stores p's LFS files.
func (g git) unpack(p *handoff.Patch, command ...string) error {
	pack, err := base64.StdEncoding.DecodeString(p.Pack)
	if err == nil && len(pack) > 0 {
		err = g.do(pack, command...)
	}
	if err != nil {
		return fmt.Errorf("the patch cannot be unpacked: %w", err)
	}
	return g.loadLFS(p.LFS)
}

// Largest returns the path of the largest file in d.After.
func (c *Checkout) Largest(d Delta) string {
	path, _ := c.largest(Delta{Before: Files{}, After: d.After}.versions())
	return path
}

// largest returns the path of the largest version. It fails if one is missing, or if
// together they pass the limit.
func (c *Checkout) largest(versions []handoff.Version) (path string, err error) {
	if len(versions) == 0 {
		return "", nil
	}
	var ids []string
	for _, v := range versions {
		ids = append(ids, v.Object)
	}
	answers, err := c.work.line(lines(ids...), "cat-file", "--batch-check=%(objecttype) %(objectsize)")
	if err != nil {
		return "", err
	}
	var total, most int64
	for i, answer := range strings.Split(answers, "\n") {
		size, err := strconv.ParseInt(strings.TrimPrefix(answer, "blob "), 10, 64)
		if err != nil {
			return "", fmt.Errorf("the content of %s (%s) is in neither the patch nor the repository", handoff.ShowPath(versions[i].Path), ids[i])
		}
		if size >= most {
			path, most = versions[i].Path, size
		}
		if total += size; total > 2*maxContent { // A file has two versions.
			return path, errTooLarge(path)
		}
	}
	return path, nil
}
