package seat

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/mailbox"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
)

// isOtherProjects reports whether name last belonged to a different project whose folder gives the same name, as
// a/app and b/app do. Two cases do not count as a different project: a daemon that merely ran in another
// directory, such as a service, and this project before it was moved.
func (r Request) isOtherProjects(name string) bool {
	seat := cmp.Or(Of(r.Dir, name), new(Seat))
	last := cmp.Or(r.Dir.LastCwd(name), seat.Project)
	if byFolder := registry.DefaultName(last); last == "" || byFolder != name && byFolder != r.firstChoice() {
		return false
	}
	if exists(last) && !sameFile(last, r.Cwd) {
		return true
	}
	// A worktree belongs to its repository, even if it is recreated at another path.
	if seat.Project == last && exists(seat.Repository) {
		return !sameFile(seat.Repository, repositoryOf(r.Cwd))
	}
	for !exists(last) && last != filepath.Dir(last) {
		last = filepath.Dir(last)
	}
	return !identity.Within(r.Cwd, last)
}

func exists(path string) bool { return sameFile(path, path) }

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// repositoryOf returns the git directory that the checkout at dir shares with its worktrees, or "" if dir is not
// the root of a checkout.
func repositoryOf(dir string) string {
	git := filepath.Join(dir, ".git")
	pointer, err := os.ReadFile(git)
	if err != nil && exists(git) {
		return git
	}
	own, ok := strings.CutPrefix(strings.TrimSpace(string(pointer)), "gitdir: ")
	if !ok {
		return ""
	}
	common, _ := os.ReadFile(filepath.Join(relativeTo(dir, own), "commondir")) // a submodule has none
	return relativeTo(relativeTo(dir, own), strings.TrimSpace(string(common)))
}

func relativeTo(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// hasMail reports whether name has a pending Handoff, or owes a reply to a task that was sent with ask. It ignores
// read errors, which the name's daemon reports.
func hasMail(dir registry.Dir, name string) (found bool) {
	box := mailbox.Open(dir, name)
	_, _ = box.List(store.Query{Max: 1}, func(*store.Entry) error { found = true; return nil })
	if !found && dir.Known(name) {
		found, _ = box.Ledger().OwesAnAsk(name)
	}
	return found
}
