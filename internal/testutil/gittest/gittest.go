// Package gittest makes real git repositories for tests.
package gittest

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// Files maps paths to contents. A content that starts with #! makes the file executable, one that starts with
// "-> " makes it a symbolic link, and [Gone] means that the file does not exist.
type Files map[string]string

// Gone is the content of a file that does not exist. Writing it deletes the file.
const Gone = "\x00gone"

// A Repo is a checkout.
type Repo struct {
	t   testing.TB
	Dir string
}

// New makes a repository in dir, with files as its first commit if there are any.
func New(t testing.TB, dir string, files Files, initFlags ...string) *Repo {
	t.Helper()
	testbed.Need(t, "git")
	expect.OK(t, os.MkdirAll(dir, 0o700))
	r := &Repo{t, dir}
	r.Git(append([]string{"init", "-q", "--template="}, initFlags...)...)
	if files != nil {
		r.Commit(files)
	}
	return r
}

// Clone clones r into dir.
func (r *Repo) Clone(dir string, flags ...string) *Repo {
	r.t.Helper()
	r.Git(append([]string{"clone", "-q", "--template=", r.Dir, dir}, flags...)...)
	return &Repo{r.t, dir}
}

// Git runs git with only the repository's own config, and returns what it printed.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	cmd := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	cmd.Dir, cmd.Env = r.Dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// Commit writes files, commits everything, and returns the commit's id.
func (r *Repo) Commit(files Files) string {
	r.t.Helper()
	r.Write(files)
	r.Git("add", "-A")
	r.Git("commit", "-qm", "work")
	return r.Git("rev-parse", "HEAD")
}

// Write changes files in the checkout.
func (r *Repo) Write(files Files) {
	r.t.Helper()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		path, content := filepath.Join(r.Dir, name), files[name]
		expect.OK(r.t, os.RemoveAll(path))
		if content == Gone {
			continue
		}
		expect.OK(r.t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			expect.OK(r.t, os.Symlink(target, path))
			continue
		}
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		expect.OK(r.t, os.WriteFile(path, []byte(content), mode))
	}
}

// Read returns a file's content, or [Gone].
func (r *Repo) Read(name string) string {
	data, err := os.ReadFile(filepath.Join(r.Dir, name))
	if err != nil {
		return Gone
	}
	return string(data)
}

// Tree returns the type and content of every file outside .git.
func (r *Repo) Tree() Files {
	all := r.Everything()
	maps.DeleteFunc(all, func(name, _ string) bool { return name == ".git" || strings.HasPrefix(name, ".git/") })
	return all
}

// Everything is like [Repo.Tree], but includes the files in .git.
func (r *Repo) Everything() Files {
	r.t.Helper()
	all := Files{}
	expect.OK(r.t, filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := strings.TrimPrefix(path, r.Dir+"/")
		if target, err := os.Readlink(path); err == nil {
			all[name] = "-> " + target
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			all[name] = fmt.Sprintf("%v %s", info.Mode()&0o100, r.Read(name))
		}
		return err
	}))
	return all
}

// Same fails the test for each file in which got differs from want.
func Same(t testing.TB, got, want Files) {
	t.Helper()
	both := maps.Clone(got)
	maps.Copy(both, want)
	for name := range both {
		if got[name] != want[name] {
			t.Errorf("%q is %.80q, want %.80q", name, got[name], want[name])
		}
	}
}

// Lines returns a text of twenty numbered lines. replaced gives other text for some of them, by line number
// from 1.
func Lines(replaced map[int]string) string {
	var b strings.Builder
	for n := 1; n <= 20; n++ {
		if line, ok := replaced[n]; ok {
			fmt.Fprintln(&b, line)
		} else {
			fmt.Fprintln(&b, "line", n)
		}
	}
	return b.String()
}
