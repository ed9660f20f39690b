// Package sqlitetest routes SQLite's writes and syncs through the test disks of package durabletest, so that
// tests can make them fail.
package sqlitetest

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"

	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
)

// Register adds a SQLite file system that writes and syncs through disk, and returns its name.
func Register(t interface{ Cleanup(func()) }, disk durable.Disk) string {
	name := rand.Text()
	vfs.Register(name, fileSystem{vfs.Find("os").(vfs.VFSFilename), durable.FS{Disk: disk}})
	t.Cleanup(func() { vfs.Unregister(name) })
	return name
}

type fileSystem struct {
	vfs.VFSFilename
	disk durable.FS
}

func (s fileSystem) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	inner, flags, err := s.VFSFilename.OpenFilename(name, flags)
	if err != nil {
		return nil, flags, err
	}
	own, err := os.OpenFile(name.String(), os.O_RDWR, 0)
	return &file{inner, own, s.disk, flags&vfs.OPEN_MAIN_JOURNAL != 0}, flags, err
}

// A file leaves reading and locking to SQLite's own file.
type file struct {
	vfs.File
	own  *os.File
	disk durable.FS
	// syncDir is true until a journal's directory has been synced, as SQLite's own file does it.
	syncDir bool
}

func (f *file) WriteAt(data []byte, offset int64) (int, error) {
	if _, err := f.own.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	return f.disk.Write(f.own, data)
}

func (f *file) Sync(vfs.SyncFlag) error {
	if err := f.disk.Sync(f.own); err != nil || !f.syncDir {
		return err
	}
	f.syncDir = false
	return f.disk.SyncDir(filepath.Dir(f.own.Name()))
}

func (f *file) Close() error {
	f.own.Close()
	return f.File.Close()
}
