// Package durabletest provides implementations of durable.Disk for tests. [Failing] fails one operation, [Mortal]
// fails every operation after some point, and [Volatile] simulates a power cut.
package durabletest

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
)

// A Failing disk fails one of its operations, and does the others for real,
// except that it skips syncs.
type Failing struct {
	// At is the number of the operation that fails, counting from 1.
	At int
	// Short makes a failing write store half of its data first.
	Short bool

	mu    sync.Mutex
	count int
}

// Failed reports whether the failing operation has been reached.
func (d *Failing) Failed() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.count >= d.At
}

func (d *Failing) fails() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.count++
	return d.count == d.At
}

// Write implements durable.Disk.
func (d *Failing) Write(f *os.File, data []byte) (n int, err error) {
	if !d.fails() {
		return f.Write(data)
	}
	if d.Short {
		n, _ = f.Write(data[:len(data)/2])
	}
	return n, syscall.ENOSPC
}

// Sync implements durable.Disk.
func (d *Failing) Sync(*os.File) error {
	if d.fails() {
		return syscall.EIO
	}
	return nil
}

// Rename implements durable.Disk.
func (d *Failing) Rename(from, to string) error {
	if d.fails() {
		return syscall.EIO
	}
	return os.Rename(from, to)
}

// A Mortal disk simulates a process that is killed, or a disk that fills up. The first Left operations succeed,
// and all later ones fail. If the first failure is a write, half of its data is stored.
type Mortal struct {
	Left int
	mu   sync.Mutex
}

// Died reports whether an operation has failed.
func (d *Mortal) Died() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.Left < 0
}

// step returns how many operations are left after this one.
func (d *Mortal) step() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.Left--
	return d.Left
}

// Write implements durable.Disk.
func (d *Mortal) Write(f *os.File, data []byte) (n int, err error) {
	switch left := d.step(); {
	case left >= 0:
		return f.Write(data)
	case left == -1:
		n, _ = f.Write(data[:len(data)/2])
	}
	return n, syscall.ENOSPC
}

// Sync implements durable.Disk. It syncs nothing.
func (d *Mortal) Sync(*os.File) error {
	if d.step() < 0 {
		return syscall.ENOSPC
	}
	return nil
}

// Rename implements durable.Disk.
func (d *Mortal) Rename(from, to string) error {
	if d.step() < 0 {
		return syscall.ENOSPC
	}
	return os.Rename(from, to)
}

// A Volatile disk remembers what was synced under a root, so that it can show
// what a power cut would leave.
type Volatile struct {
	t    testing.TB
	root string
	// Before, if set, is called before each operation.
	Before func()

	mu    sync.Mutex
	nodes []*node
}

// A node is a file or directory as of its last sync.
type node struct {
	open    *os.File // keeps the inode's number from being reused
	info    os.FileInfo
	data    []byte
	entries map[string]*node
}

// NewVolatile returns a disk on which root is an empty directory.
func NewVolatile(t testing.TB, root string) *Volatile { return &Volatile{t: t, root: root} }

func (d *Volatile) before() {
	if d.Before != nil {
		d.Before()
	}
}

// Write implements durable.Disk.
func (d *Volatile) Write(f *os.File, data []byte) (int, error) {
	d.before()
	return f.Write(data)
}

// Rename implements durable.Disk.
func (d *Volatile) Rename(from, to string) error {
	d.before()
	return os.Rename(from, to)
}

// Sync implements durable.Disk.
func (d *Volatile) Sync(f *os.File) (err error) {
	d.before()
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.node(f.Name())
	if n.info.IsDir() {
		n.entries = d.list(f.Name())
		return nil
	}
	n.data, err = io.ReadAll(io.NewSectionReader(n.open, 0, 1<<40))
	return err
}

func (d *Volatile) node(path string) *node {
	f, err := os.Open(path)
	if err != nil {
		d.t.Error(err)
	}
	info, _ := f.Stat()
	if i := slices.IndexFunc(d.nodes, func(n *node) bool { return os.SameFile(n.info, info) }); i >= 0 {
		f.Close()
		return d.nodes[i]
	}
	d.t.Cleanup(func() { f.Close() })
	d.nodes = append(d.nodes, &node{open: f, info: info})
	return d.nodes[len(d.nodes)-1]
}

func (d *Volatile) list(dir string) map[string]*node {
	names, _ := os.ReadDir(dir)
	entries := map[string]*node{}
	for _, name := range names {
		entries[name.Name()] = d.node(filepath.Join(dir, name.Name()))
	}
	return entries
}

// Cut returns two copies of the root, as a power cut now could leave it. Both
// lack all unsynced data. The first lacks unsynced directory entries too.
func (d *Volatile) Cut() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	images := []string{d.t.TempDir(), d.t.TempDir()}
	d.copy(d.node(d.root), "", images[0])
	d.copy(d.node(d.root), d.root, images[1])
	return images
}

// copy writes the synced content of dir into the directory to. If live is not empty, the entries come from the
// real directory at that path, and not from the last sync.
func (d *Volatile) copy(dir *node, live, to string) {
	entries := dir.entries
	if live != "" {
		entries = d.list(live)
	}
	for name, n := range entries {
		path := filepath.Join(to, name)
		var err error
		switch {
		case !n.info.IsDir():
			err = os.WriteFile(path, n.data, 0o600)
		case live == "":
			err = os.Mkdir(path, 0o700)
			d.copy(n, "", path)
		default:
			err = os.Mkdir(path, 0o700)
			d.copy(n, filepath.Join(live, name), path)
		}
		if err != nil {
			d.t.Error(err)
		}
	}
}
