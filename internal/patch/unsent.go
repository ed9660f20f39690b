package patch

// This file finds the work in a clone that a comparison of its files would miss or misreport.

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// copiedRefs is a note that lists the refs with which the clone began. Unlike packed-refs, git never rewrites it.
const copiedRefs = "copied-refs"

// note returns the path of a file in the clone's .git. Our own notes are kept there, so that they move with the clone
// and go when it is rebuilt.
func (k Clone) note(name string) string { return filepath.Join(k.gitDir, name) }

// A move is an entry of a reflog.
type move struct{ from, to, why string }

func readReflog(path string) (moves []move) {
	text, _ := os.ReadFile(path) // A ref that has not moved has none.
	for entry := range strings.Lines(string(text)) {
		facts, why, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(facts); len(fields) > 2 {
			moves = append(moves, move{fields[0], fields[1], why})
		}
	}
	return moves
}

var fetched = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(fetch|pull)\b.*: (storing|updating tag|[fF]ast-forward|forced-update)`)
})

// notMadeHere returns the input that makes git rev-list leave out the commits that were copied or fetched into the clone.
func (k Clone) notMadeHere() (revisions []byte) {
	copied, _ := os.ReadFile(k.note(copiedRefs))
	for line := range strings.Lines(string(copied)) {
		object, _, _ := strings.Cut(line, " ")
		revisions = fmt.Appendf(revisions, "^%s\n", object)
	}
	_ = filepath.WalkDir(k.note("logs/refs"), func(path string, _ fs.DirEntry, _ error) error {
		for _, m := range readReflog(path) {
			if fetched().MatchString(m.why) {
				revisions = fmt.Appendf(revisions, "^%s\n", m.to)
			}
		}
		return nil
	})
	return revisions
}

// HasOtherWork reports whether the clone has work that is neither in its files nor in its HEAD. That can be in a stash,
// a branch, a tag, a worktree or an unfinished rebase, or in commits that HEAD has left behind. If git cannot tell, it
// reports true, so that the clone is kept.
func (k Clone) HasOtherWork() bool {
	tips := k.leftBehind()
	for _, name := range []string{"rebase-merge/orig-head", "rebase-apply/orig-head"} {
		commit, _ := os.ReadFile(k.note(name))
		tips = append(tips, strings.Fields(string(commit))...)
	}
	worktrees, _ := os.ReadDir(k.note("worktrees"))
	for _, entry := range worktrees {
		admin := k.note("worktrees/" + entry.Name())
		link, _ := os.ReadFile(filepath.Join(admin, "gitdir")) // It has the path of the worktree's .git.
		if status, _ := userGit(filepath.Dir(absolute(admin, string(link)))).run(nil, "status", "--porcelain"); len(status) > 0 {
			return true
		}
		tips = append(tips, "worktrees/"+entry.Name()+"/HEAD")
	}
	revisions := k.notMadeHere()
	for _, tip := range tips {
		revisions = fmt.Appendln(revisions, tip)
	}
	other, err := k.git.line(revisions, "rev-list", "--max-count=1", "--ignore-missing", "--stdin", "--branches", "--tags", "--not", "HEAD", "--remotes")
	return other != "" || err != nil || k.hasStashedWork()
}

// hasStashedWork reports whether the clone has a stash, other than a single one whose changes are also in the files.
func (k Clone) hasStashedWork() bool {
	if count := len(readReflog(k.note("logs/refs/stash"))); count != 1 {
		return count > 1 || durable.Exists(k.note("refs/stash"))
	}
	const untrackedPart = "refs/stash^3"
	return k.git.commit(untrackedPart) != "" || k.git.do(nil, "diff", "--quiet", "--no-ext-diff", "refs/stash", "--") != nil
}

// leftBehind returns the commits from which "git checkout" or "git switch" moved a detached HEAD, and to which HEAD
// never came back. A clone starts detached, so nothing else refers to the commits that are made there.
func (k Clone) leftBehind() (commits []string) {
	var made string // the commit of the previous move, unless that was only a checkout
	for _, m := range readReflog(k.note("logs/HEAD")) {
		// The entry names a detached HEAD by its commit, and a branch by its name.
		if made != "" && strings.HasPrefix(m.why, "checkout: moving from "+made+" ") {
			commits = append(commits, made)
		}
		commits, made = slices.DeleteFunc(commits, func(commit string) bool { return commit == m.to }), m.to
		if strings.HasPrefix(m.why, "checkout: ") {
			made = ""
		}
	}
	return commits
}

// LeftBase reports whether the clone c, whose files are now, has moved from the commit base to other history. A patch
// against base would then bring in commits that the worker did not make, or undo some of base. Amending base does not
// count. Nor does squashing it, as long as the files still have its changes.
func (k Clone) LeftBase(c *Checkout, base string, now State) (bool, error) {
	if c.head == base || c.head == "" {
		return false, nil
	}
	count := []string{"rev-list", "--count", "--ignore-missing", "--stdin", c.head, "^" + base}
	gained, gainedErr := k.git.line(nil, count...)
	own, err := k.git.line(k.notMadeHere(), count...)
	if err = cmp.Or(gainedErr, err); err != nil || own != gained {
		return err == nil, err
	}
	amends := func(m move) bool { return m.from == base && strings.HasPrefix(m.why, "commit (amend)") }
	common, _ := k.git.line(nil, "merge-base", base, c.head) // There is none if a first commit was rewritten.
	if common == base || common == "" || slices.ContainsFunc(readReflog(k.note("logs/HEAD")), amends) {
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
