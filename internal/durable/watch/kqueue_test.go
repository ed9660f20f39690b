package watch

import (
	"io/fs"
	"os"
	"testing"

	"github.com/fsnotify/fsnotify"
)

func TestADirectoryWhoseEntriesVanishAsItIsWatched(t *testing.T) {
	dir, actual := t.TempDir(), addWatch
	addWatch = func(w *fsnotify.Watcher, path string) error {
		if path == dir {
			return fs.ErrNotExist
		}
		return actual(w, path)
	}
	defer func() { addWatch = actual }()
	run(t, Spec{Dirs: []string{dir}}, func() error { return os.WriteFile(dir+"/f", nil, 0o600) })
}
