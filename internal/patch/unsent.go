package patch

// This file finds the work in a clone that a comparison of its files would miss or misreport.

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// We keep these notes in a clone's .git, so that they move with the clone and go when it is rebuilt.
const (
	// copiedRefs lists the refs with which the clone began. Unlike packed-refs, git never rewrites it.
	copiedRefs = "copied-refs"
	// ignoredAtStart lists the ignored files and folders that the clone had after its setup.
	ignoredAtStart = "ignored-at-start"
	// innerAtStart has a fingerprint of each inner repository that the setup changed.
	innerAtStart = "inner-at-start"
)

func (k Clone) note(name string) string { return filepath.Join(k.gitDir, name) }

// HasOtherWork reports whether the clone has a worktree, or commits that were made here and are not in its HEAD. Those
// can be in a stash, a branch, a tag or an unfinished rebase, or HEAD may have left them behind. If git cannot tell,
// it reports true, so that the clone is kept.
func (k Clone) HasOtherWork() bool {
	if worktrees, _ := os.ReadDir(k.note("worktrees")); len(worktrees) > 0 {
		return true
	}
	revisions, _ := k.source.git.run(nil, "for-each-ref", "--format=^%(objectname)", "refs/heads", "refs/tags")
	copied, _ := os.ReadFile(k.note(copiedRefs))
	for line := range strings.Lines(string(copied)) {
		object, _, _ := strings.Cut(line, " ")
		revisions = fmt.Appendf(revisions, "^%s\n", object)
	}
	for _, name := range []string{"rebase-merge/orig-head", "rebase-apply/orig-head"} {
		commit, _ := os.ReadFile(k.note(name))
		revisions = append(revisions, commit...)
	}
	revisions = append(revisions, k.leftBehind()...)
	// The brackets make --glob match refs/stash itself, and not the refs below it.
	other, err := k.git.line(revisions, "rev-list", "--max-count=1", "--ignore-missing", "--stdin",
		"--branches", "--tags", "--glob=refs/stas[h]", "--not", "HEAD", "--remotes")
	return other != "" || err != nil
}

// leftBehind returns, one on each line, the commits that were made on a detached HEAD which then moved elsewhere by
// "git checkout" or "git switch". A clone starts detached, so nothing else refers to them.
func (k Clone) leftBehind() (commits []byte) {
	reflog, _ := os.ReadFile(k.note("logs/HEAD"))
	var last string // the commit of the previous entry, unless that was only checked out
	for entry := range strings.Lines(string(reflog)) {
		fields := strings.Fields(entry) // the old commit, the new one, who, when and why
		if len(fields) < 2 {
			continue
		}
		if !strings.Contains(entry, "\tcheckout: moving from ") {
			last = fields[1]
			continue
		}
		// The entry names a detached HEAD by its commit, and a branch by its name.
		if last != "" && last != fields[1] && strings.Contains(entry, " from "+last+" ") {
			commits = fmt.Appendln(commits, last)
		}
		last = ""
	}
	return commits
}

// LeftBase reports whether the clone c, whose files are now, has moved from the commit base to other history. A patch
// against base would then bring in commits that the worker did not make, or undo some of base. Amending or squashing
// base does not count, as long as the files still have its changes.
func (k Clone) LeftBase(c *Checkout, base string, now State) (bool, error) {
	began, err := os.Stat(k.note(copiedRefs))
	if c.head == base || c.head == "" || err != nil {
		return false, nil
	}
	// Every commit that the worker makes or rebases is dated after the clone was rebuilt.
	foreign, err := k.git.line(nil, "rev-list", "--max-count=1", fmt.Sprint("--min-age=", began.ModTime().Unix()-2), c.head, "^"+base)
	if foreign != "" || err != nil {
		return foreign != "", err
	}
	common := c.CommonBase(base)
	if common == base {
		return false, nil
	}
	dropped, err := c.Compare(State{Base: common}, State{Base: base})
	if err != nil {
		return false, err
	}
	merged, err := c.Merge(now, []Delta{dropped.WithoutSubmodules()})
	if err != nil {
		return false, err
	}
	missing, err := c.Compare(now, merged.State)
	return slices.ContainsFunc(missing.After.Paths(), func(name string) bool { return !slices.Contains(merged.Conflicts(), name) }), err
}

// NoteSetup records what a setup has left that is not in the State of a [Snapshot]: the ignored files, and the changes
// in the repositories inner. [Clone.ExcludeSetup] reads that.
func (k Clone) NoteSetup(inner []string) error {
	ignored, err := k.git.run(nil, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	if err != nil {
		return err
	}
	var prints []byte
	for _, name := range inner {
		prints = fmt.Appendln(prints, k.fingerprint(name))
	}
	if err := os.WriteFile(k.note(innerAtStart), prints, 0o600); err != nil {
		return err
	}
	return os.WriteFile(k.note(ignoredAtStart), ignored, 0o600)
}

// fingerprint returns a hash of the commit, the changes and the list of new files of an inner repository.
func (k Clone) fingerprint(name string) string {
	dir := filepath.Join(k.Root, name)
	inner := userGit(dir).with("GIT_DIR="+filepath.Join(dir, ".git"), "GIT_WORK_TREE="+dir)
	status, _ := inner.run(nil, "status", "--porcelain=v2", "--branch", "-z") // A broken one has no changes to lose.
	diff, _ := inner.run(nil, "diff-index", "--patch", "--binary", "HEAD")
	return fmt.Sprintf("%x", sha256.Sum256(slices.Concat([]byte(name), status, diff)))
}

// ExcludeSetup removes from found what the setup made, as [Clone.NoteSetup] recorded it. An inner repository is dropped
// if it has not changed since. An ignored file that only appears because a .gitignore has changed is withheld, since
// a setup often copies secrets into such files.
func (k Clone) ExcludeSetup(c *Checkout, found *Changes) {
	noted, err := os.Stat(k.note(ignoredAtStart))
	if err != nil { // There was no setup.
		return
	}
	prints, _ := os.ReadFile(k.note(innerAtStart))
	found.Inner = slices.DeleteFunc(found.Inner, func(name string) bool { return strings.Contains(string(prints), k.fingerprint(name)) })

	if !slices.ContainsFunc(found.Sent.After.Paths(), func(name string) bool { return path.Base(name) == ".gitignore" }) {
		return
	}
	list, _ := os.ReadFile(k.note(ignoredAtStart))
	ignored := strings.Split(string(list), "\x00")
	isSetups := func(name string) bool {
		covers := func(entry string) bool {
			return entry == name || (strings.HasSuffix(entry, "/") && strings.HasPrefix(name, entry))
		}
		return !found.Sent.Before[name].Exists() && !c.ModifiedAfter(name, noted.ModTime()) && slices.ContainsFunc(ignored, covers)
	}
	found.Withheld, _ = found.Withheld.Then(found.Sent.Only(isSetups))
	found.Sent = found.Sent.Only(func(name string) bool { return !isSetups(name) })
}
