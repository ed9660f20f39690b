package identity

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

func TestASuspendedHolderCostsOnlyItsOwnTreeTheirName(t *testing.T) {
	t.Chdir(t.TempDir()) // for a short path
	dir := registry.Dir(".")
	fd, err := newSocket()
	if err = errors.Join(err, unix.Bind(fd, &unix.SockaddrUnix{Name: dir.Socket("pi")}), unix.Listen(fd, 0)); err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	first, _ := listenerOn(dir.Socket("pi")) // which fills the backlog
	first.Close()

	between := lineage{{pid: 100}}
	for metadata, want := range map[string]bool{`{"pid":200}`: false, `{"pid":100}`: true, `{}`: true} {
		if err := os.WriteFile(filepath.Join(string(dir), "pi.json"), []byte(metadata), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := between.holdsName(dir); got != want || err != nil {
			t.Errorf("%s: got %v, %v", metadata, got, err)
		}
	}
}

// A process chooses its own command, and must not choose its parent with it.
func FuzzParseStat(f *testing.F) {
	f.Add("sh")
	f.Add("x) S 1 (\n")
	f.Fuzz(func(t *testing.T, command string) {
		_, _ = parseStat(7, []byte(command))
		stat := "7 (" + command + ") S 42 7 7 0 -1 4194304 90 0 0 0 1 2 0 0 20 0 1 0 9000 8192 300\n"
		if got, err := parseStat(7, []byte(stat)); err != nil || got != (proc{pid: 7, parent: 42, start: 9000, command: command}) {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
