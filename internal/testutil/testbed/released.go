package testbed

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// A Release is the commit of a release that today's code must stay compatible with.
type Release string

// The releases, named for the version of the files that they store.
const (
	V1 Release = "ad254659e82ceed74b6bad4811747ca71cefeaf5"
	V2 Release = "544b617f8fc2a72d8c4c83e7ff673309a96a2320"
)

// String returns the short form of the commit's id.
func (r Release) String() string { return string(r[:7]) }

// Binary returns the path of the release's xfer-adapterd, built from git history.
// Without that history the test is skipped.
func (r Release) Binary(t testing.TB) string {
	t.Helper()
	return r.File(t, "bin/xfer-adapterd")
}

// File returns the path of a file in the release's source tree, and builds the release if need be. The tree's
// bin/ holds the release's commands and the example plugin, digest.
func (r Release) File(t testing.TB, name string) string {
	t.Helper()
	builds.Lock()
	defer builds.Unlock()
	tree, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("XFER_TEST_RELEASED"), builds.dir), r.String()))
	expect.OK(t, err)
	if !exists(tree) {
		r.build(t, tree)
	}
	return filepath.Join(tree, name)
}

func (r Release) build(t testing.TB, tree string) {
	t.Helper()
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err != nil || exec.Command("git", "cat-file", "-e", string(r)).Run() != nil {
		t.Skipf("needs commit %s in git history; in a shallow clone, run git fetch --unshallow", r)
	}
	expect.OK(t, os.MkdirAll(filepath.Dir(tree), 0o700))
	staged, err := os.MkdirTemp(filepath.Dir(tree), "staged") //nolint:usetesting // it is renamed to tree
	expect.OK(t, err)
	defer os.RemoveAll(staged)

	archive := filepath.Join(t.TempDir(), "source.tar")
	mustRun(t, exec.Command("git", "-C", strings.TrimSuffix(string(root), "\n"), "archive", "-o", archive, string(r)))
	mustRun(t, exec.Command("tar", "-xf", archive, "-C", staged))
	goBuild(t, staged, filepath.Join(staged, "bin"), false, "-buildvcs=false", "./cmd/...", "./examples/digest")
	// Another package's tests may have built it meanwhile, which is as good.
	if err := os.Rename(staged, tree); !exists(tree) {
		t.Fatal(err)
	}
}
