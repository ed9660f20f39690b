package link

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/courier"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// closedPort returns a loopback port that is ours until the test ends, and refuses connections.
func closedPort(t *testing.T) int {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	expect.OK(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	expect.OK(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	expect.OK(t, err)
	return address.(*syscall.SockaddrInet4).Port
}

func TestAddSaysWhatIsWrong(t *testing.T) {
	w := newWorld(t)
	fails := func(flags string, wants ...string) {
		t.Helper()
		w.laptop.sh.Do(1, w.add+" "+flags, append(wants, "is saved, but does not work")...)
		if status := courier.StatusOf(upgrade.Open(w.laptop.Dir), "box"); status.PID != 0 {
			t.Fatalf("a link that does not work was left running: %+v", status)
		}
	}
	with := func(m machine, file, content string, wants ...string) {
		t.Helper()
		defer m.Write(file, m.Read(file))
		m.Write(file, content)
		fails("", wants...)
	}
	fails(fmt.Sprint("--ssh ssh://127.0.0.1:", closedPort(t)), "no route", "Connection refused")
	with(w.laptop, "known_hosts", "", "host key is unknown", "ssh -F")
	with(w.laptop, "known_hosts", "far "+w.laptop.Read("key.pub"), "host key has changed")
	w.laptop.do("cp key locked && ssh-keygen -q -p -a 1 -N passphrase -f locked")
	with(w.laptop, "key", w.laptop.Read("locked"), "without a prompt", "ssh-add")

	sshd := w.box.Read("sshd_config")
	with(w.box, "sshd_config", "SetEnv HOME="+w.box.Home+" PATH=/nowhere\n"+sshd, "no xfer-adapterd on its PATH", "--far-program")
	with(w.box, "sshd_config", sshd+`ForceCommand printf 'Welcome\033[1m!'; eval "$SSH_ORIGINAL_COMMAND"`, `printed "Welcome\x1b[1m!"`, "login script")
	fails("--far-program "+testbed.V1.Binary(t), "another version", "upgrade")
	fails("--far-program "+w.box.Write("newer", "#!/bin/sh\necho xfer-link 2; exec cat >/dev/null"), "another version", "protocol 2")

	w.laptop.do(w.add+" --far-program "+w.box.Binary, "is up")
}

func TestBadInputChangesNothing(t *testing.T) {
	t.Parallel()
	m := newMachine(t, testbed.New(t))
	for line, want := range map[string]string{
		"add box":                              "--ssh or --command",
		"add box --ssh a --command b":          "--ssh or --command",
		"add box --ssh=-oProxyCommand=true":    "takes a destination",
		"add box --command 'a | b'":            "--command:",
		"add box --command b --peer p":         "go with --ssh",
		"add box --ssh a --ssh-config missing": "missing",
		"add mesh --ssh a":                     "means the Mesh",
		"add ../box --ssh a":                   "cannot name a link",
		"serve":                                "--peer NAME",
		"serve --peer ../x":                    "cannot name a link",
		"serve --peer laptop":                  "need -i",
		"up box":                               `no link "box"`,
		"down box":                             `no link "box"`,
		"remove ..":                            `no link ".."`,
	} {
		m.sh.Do(1, "xfer link "+line, want)
	}
	m.do("test ! -e .pi")
}

func TestACommandCanCarryALink(t *testing.T) {
	t.Parallel()
	container := newMachine(t, testbed.New(t))
	m := newMachine(t, testbed.New(t))
	container.Up("worker")
	container.know("sleeper")
	container.do("xfer describe --name worker 'runs the tests'")
	m.sh.Do(1, "xfer link add ci --command cat", "is not its other end")
	m.sh.Do(1, "xfer link add ci --command no-such-program", "cannot start")
	m.do("xfer link add ci --command 'xfer-adapterd link serve --peer laptop --dir "+string(container.Dir)+"'", "worker@ci")

	if out := m.do("xfer list", "worker@ci", "alive", "runs the tests"); strings.Contains(out, "sleeper") {
		t.Errorf("list shows a name that is down:\n%s", out)
	}
	m.do("xfer list --down --json", `"name":"sleeper@ci"`, `"link":"ci"`)
	container.do("xfer link list", "laptop", "up", "opened by the other machine")
	m.do("xfer link down ci && xfer list", "worker@ci  link down")
	m.do("xfer tell worker@ci Hello", "delivered")

	// link up takes over from the one in the background.
	up := m.Start(m.Command("link", "up", "ci"))
	up.Await("the link is up")
	m.do("xfer link add ci", "is up")
	if m.holder("ci") != up.PID() {
		t.Error("link add replaced the link in the foreground")
	}
	up.Stop()
}
