package attach

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func FuzzANameChoosesNoFolder(f *testing.F) {
	for _, name := range []string{"../up", "/etc/x", "..", ".", "", ".git", "-rf", "a\x00b", `..\x`, "a\nb", "\xff", strings.Repeat("é", 128)} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		dir := t.TempDir()
		a, _ := handoff.NewAttachment(name, strings.NewReader("x"), 1)
		path, err := Save(dir, name, a)
		if base := filepath.Base(path); err != nil || filepath.Dir(path) != dir || strings.ContainsAny(base[:1], ".-") || inert.Line(base) != base {
			t.Errorf("%q was saved as %q: %v", name, path, err)
		}
	})
}

func TestSaveFollowsNoLinkAndOverwritesNothing(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "target")
	expect.OK(t, os.Symlink(outside, filepath.Join(dir, "a.txt")))
	a, _ := handoff.NewAttachment("a.txt", strings.NewReader("one"), 0)
	for range 2 {
		if path, err := Save(dir, a.Name, a); err != nil || filepath.Base(path) != "a-2.txt" {
			t.Errorf("it was saved as %q: %v", path, err)
		}
	}
	if _, err := os.Stat(outside); err == nil {
		t.Error("the link's target was written")
	}
}
