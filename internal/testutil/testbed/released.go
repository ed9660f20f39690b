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

// releasedCommit is the release that today's code must stay compatible with.
const releasedCommit = "ad254659e82ceed74b6bad4811747ca71cefeaf5"

// Released returns the path of the released xfer-adapterd, built from git
// history. Without that history the test is skipped.
func Released(t testing.TB) string {
	t.Helper()
	return ReleasedFile(t, "bin/xfer-adapterd")
}

// ReleasedFile returns the path of a file in the released source tree, whose
// bin/ holds xfer-adapterd and the example plugin, digest.
func ReleasedFile(t testing.TB, name string) string {
	t.Helper()
	builds.Lock()
	defer builds.Unlock()
	tree, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("XFER_TEST_RELEASED"), builds.dir), releasedCommit[:7]))
	expect.OK(t, err)
	if !exists(tree) {
		buildReleased(t, tree)
	}
	return filepath.Join(tree, name)
}

func buildReleased(t testing.TB, tree string) {
	t.Helper()
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err != nil || exec.Command("git", "cat-file", "-e", releasedCommit).Run() != nil {
		t.Skipf("needs commit %s in git history; in a shallow clone, run git fetch --unshallow", releasedCommit[:7])
	}
	expect.OK(t, os.MkdirAll(filepath.Dir(tree), 0o700))
	staged, err := os.MkdirTemp(filepath.Dir(tree), "staged") //nolint:usetesting // it is renamed to tree
	expect.OK(t, err)
	defer os.RemoveAll(staged)

	archive := filepath.Join(t.TempDir(), "source.tar")
	mustRun(t, exec.Command("git", "-C", strings.TrimSuffix(string(root), "\n"), "archive", "-o", archive, releasedCommit))
	mustRun(t, exec.Command("tar", "-xf", archive, "-C", staged))
	goBuild(t, staged, filepath.Join(staged, "bin"), false, "-buildvcs=false", "./cmd/xfer-adapterd", "./examples/digest")
	// Another package's tests may have built it meanwhile, which is as good.
	if err := os.Rename(staged, tree); !exists(tree) {
		t.Fatal(err)
	}
}
