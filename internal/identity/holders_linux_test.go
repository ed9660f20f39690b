package identity

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

// crowd returns a directory with many names, all held by this process. Its path
// is relative, and so short.
func crowd(t *testing.T) (registry.Dir, []*net.UnixListener) {
	t.Chdir(t.TempDir())
	dir := registry.Dir(".")
	var listeners []*net.UnixListener
	for i := range 2 * fewSockets {
		l, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: dir.Socket(fmt.Sprint(i))})
		expect.OK(t, err)
		t.Cleanup(func() { l.Close() })
		listeners = append(listeners, l)
	}
	return dir, listeners
}

// TestChild is the process that startChild starts. It takes the socket that it
// was handed, or binds one and closes it, when it is told to.
func TestChild(t *testing.T) {
	if os.Getenv("IDENTITY_CHILD") == "" {
		return
	}
	fmt.Println("ready")
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); fmt.Println("done") {
		if path := orders.Text(); path != "" {
			expect.OK(t, errors.Join(os.Remove(path), unix.Bind(3, &unix.SockaddrUnix{Name: path})))
		}
		expect.OK(t, unix.Listen(3, 16))
		if orders.Text() != "" {
			unix.Close(3) // the parent's copy keeps it listening
		}
	}
}

func startChild(t *testing.T, socket *os.File) (l lineage, order func(string)) {
	cmd := exec.Command("/proc/self/exe", "-test.run=^TestChild$")
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "IDENTITY_CHILD=1"), []*os.File{socket}
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	expect.OK(t, errors.Join(err1, err2, cmd.Start()))
	t.Cleanup(func() {
		stdin.Close()
		_ = cmd.Wait()
	})
	answers := bufio.NewScanner(stdout)
	answers.Scan()
	return lineageOf(cmd.Process.Pid)[:1], func(order string) {
		fmt.Fprintln(stdin, order)
		answers.Scan()
	}
}

func wantHolds(t *testing.T, l lineage, dir registry.Dir, want bool) {
	t.Helper()
	if got, err := l.holdsName(dir); got != want || err != nil {
		t.Fatalf("holdsName = %v, %v", got, err)
	}
}

func TestKnownHoldersAreNotAskedAgainUntilTheirSocketIsReplaced(t *testing.T) {
	dir, listeners := crowd(t)
	fd, err := newSocket()
	expect.OK(t, err)
	unbound := os.NewFile(uintptr(fd), "socket")
	defer unbound.Close()
	child, order := startChild(t, unbound)
	wantHolds(t, child, dir, false)
	wantHolds(t, child, dir, false)

	asked := 0
	expect.OK(t, listeners[0].SetDeadline(time.Now().Add(time.Second)))
	for conn, err := listeners[0].Accept(); err == nil; conn, err = listeners[0].Accept() {
		conn.Close()
		asked++
	}
	if asked != 1 {
		t.Errorf("a holder was asked %d times", asked)
	}

	listeners[1].SetUnlinkOnClose(false)
	listeners[1].Close() // which frees the inode for the child's socket
	order(dir.Socket("1"))
	wantHolds(t, child, dir, true)
}

func TestAProcessThatListensOnAnInheritedSocketHoldsItsName(t *testing.T) {
	dir, listeners := crowd(t)
	inherited, err := listeners[0].File()
	expect.OK(t, err)
	defer inherited.Close()
	child, order := startChild(t, inherited)
	wantHolds(t, child, dir, false)
	order("")
	wantHolds(t, child, dir, true)
}

func TestWhoamiFindsAHolderWhoseMetadataIsMissingOrStale(t *testing.T) {
	dir, listeners := crowd(t)
	expect.OK(t, os.WriteFile("0.json", []byte(`{"pid":2147483646}`), 0o600))
	if proofs := Whoami(dir); len(proofs) != len(listeners) {
		t.Errorf("got %+v", proofs)
	}
}
