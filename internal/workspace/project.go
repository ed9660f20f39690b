package workspace

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
)

// OriginOf returns the content of the cwd stamp for a sender that works in cwd, or nil if cwd is empty.
func OriginOf(cwd string) *handoff.Origin {
	if cwd == "" {
		return nil
	}
	machine, _ := os.Hostname() // The stamp allows an empty machine name.
	return &handoff.Origin{Cwd: cwd, Project: filepath.Base(cwd), Machine: machine, Branch: branchOf(cwd)}
}

// ProjectOf returns the root of the checkout that contains dir, or dir itself if there is none. A checkout of the
// home folder, such as a dotfiles repository, does not count.
func ProjectOf(dir string) string {
	for root := dir; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil && !HoldsHome(root) {
			return root
		}
	}
	return dir
}

// HoldsHome reports whether dir is the user's home folder, or a folder above it.
func HoldsHome(dir string) bool {
	home, err := os.UserHomeDir()
	return err == nil && identity.Within(home, dir)
}

// branchOf reads the branch of a checkout whose root is cwd, without git.
func branchOf(cwd string) string {
	gitDir := filepath.Join(cwd, ".git")
	if link, err := os.ReadFile(gitDir); err == nil { // a worktree or submodule
		gitDir = strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:"))
		if !filepath.IsAbs(gitDir) {
			gitDir = filepath.Join(cwd, gitDir)
		}
	}
	head, _ := os.ReadFile(filepath.Join(gitDir, "HEAD"))
	branch, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: refs/heads/")
	if !ok {
		return ""
	}
	return strings.ToValidUTF8(branch, "_")
}
