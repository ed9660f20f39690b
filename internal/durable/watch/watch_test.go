package watch

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// run does one step at each look, from the first that is watched, and fails
// unless each step leads to another look.
func run(t *testing.T, spec Spec, steps ...func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	next := -1
	expect.OK(t, Until(ctx, spec, func() (bool, time.Time, error) {
		if next++; next == 0 || next > len(steps) {
			return next > 0, time.Time{}, nil
		}
		return false, time.Time{}, steps[next-1]()
	}))
}

func TestADirectoryThatComesAndGoes(t *testing.T) {
	for _, alone := range []bool{false, true} {
		top := filepath.Join(t.TempDir(), "top")
		dir := filepath.Join(top, "a", "b")
		create := func() error { return errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(dir+"/f", nil, 0o600)) }
		run(t, Spec{Dirs: []string{dir}, Alone: alone}, create, func() error { return os.RemoveAll(top) }, create)
	}
}

// The kernel says nothing to the watch on such a directory until the file is closed.
func TestADirectoryRemovedWithAFileOpenInIt(t *testing.T) {
	for _, alone := range []bool{false, true} {
		dir := filepath.Join(t.TempDir(), "a")
		expect.OK(t, os.Mkdir(dir, 0o700))
		held, err := os.Create(dir + "/held")
		expect.OK(t, err)
		defer held.Close()
		run(t, Spec{Dirs: []string{dir}, Alone: alone, Match: func(string) bool { return false }}, func() error { return os.RemoveAll(dir) })
	}
}

func TestFilesAndAlso(t *testing.T) {
	file, also := filepath.Join(t.TempDir(), "f"), make(chan struct{}, 1)
	expect.OK(t, os.WriteFile(file, nil, 0o600))
	run(t, Spec{Also: also}, func() error { also <- struct{}{}; return nil }, func() error { close(also); return nil })
	run(t, Spec{}.With(Spec{Files: []string{file}}), func() error { return os.WriteFile(file, []byte("x"), 0o600) })
}

func TestWithKeepsEachMatchToItsOwnDirs(t *testing.T) {
	spec := Spec{Dirs: []string{"/a"}, Match: func(path string) bool { return path == "/a/x" }}.With(Spec{Dirs: []string{"/b"}})
	for path, want := range map[string]bool{"/a/x": true, "/a/y": false, "/b/y": true, "/c": false, "/a": true} {
		if got := (&waiter{Spec: spec}).matters(path); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}
