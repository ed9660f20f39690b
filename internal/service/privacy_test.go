package service

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestGuarded(t *testing.T) {
	home := t.TempDir()
	expect.OK(t, errors.Join(os.MkdirAll(home+"/Documents/app", 0o700), os.Symlink("Documents/app", home+"/app")))
	guarded := []string{home + "/Documents", home + "/downloads/x.toml", home + "/app/job.sh"}
	paths := append([]string{home, home + "/Documents2", "/srv/Desktop", "--config", ""}, guarded...)
	if got := Guarded("launchd", home, paths...); !slices.Equal(got, guarded) {
		t.Errorf("got %q, want %q", got, guarded)
	}
	if got := Guarded("systemd", home, paths...); got != nil {
		t.Errorf("under systemd: %q", got)
	}
}
