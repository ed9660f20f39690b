package durable

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/durabletest"
)

func TestWriteFileIsAllOrNothing(t *testing.T) {
	for at := 1; ; at++ {
		path := filepath.Join(t.TempDir(), "f")
		if err := WriteFile(path, []byte("old"), 0o600); err != nil {
			t.Fatal(err)
		}
		disk := &durabletest.Failing{At: at, Short: true}
		err := FS{Disk: disk}.WriteFile(path, []byte("newer"), 0o600)
		got, _ := os.ReadFile(path)
		left, _ := os.ReadDir(filepath.Dir(path))
		if (err != nil) != disk.Failed() || len(left) != 1 || string(got) != "newer" && (err == nil || string(got) != "old") {
			t.Fatalf("failure %d: error %v, content %q, %d files", at, err, got, len(left))
		}
		if err == nil {
			return
		}
	}
}

func TestWriteFileSurvivesPowerCut(t *testing.T) {
	root := t.TempDir()
	disk := durabletest.NewVolatile(t, root)
	fs := FS{Disk: disk}
	err := errors.Join(fs.MkdirAll(root+"/a/b"), fs.WriteFile(root+"/a/b/kept", []byte("x"), 0o600), os.WriteFile(root+"/a/b/lost", []byte("x"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	for _, image := range disk.Cut() {
		kept, _ := os.ReadFile(image + "/a/b/kept")
		lost, _ := os.ReadFile(image + "/a/b/lost")
		if string(kept) != "x" || len(lost) != 0 {
			t.Errorf("the synced file holds %q, and the unsynced one %q", kept, lost)
		}
	}
}

func TestLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	first, err := TryLock(path)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := TryLock(path); !errors.Is(err, ErrLocked) {
		t.Fatalf("second lock: %v", err)
	}
	next := make(chan *Lock)
	go func() {
		lock, _ := LockFile(path)
		next <- lock
	}()
	first.Remove()
	if lock := <-next; lock == nil || !lock.Intact() {
		t.Fatal("the waiter holds a file that was removed")
	}
	if _, err := TryLock(path); !errors.Is(err, ErrLocked) {
		t.Fatalf("third lock: %v", err)
	}
}

func TestTheWaitForLongWorkEndsIfItsHolderIsSuspended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "lock")
		suspended, err := TryLock(path) // never touches the file
		if err != nil {
			t.Fatal(err)
		}
		defer suspended.Unlock()
		if _, err := LockForLongWork(path); !errors.Is(err, ErrLocked) {
			t.Fatalf("got %v, want ErrLocked", err)
		}
	})
}
