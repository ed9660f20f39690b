package label

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestPiIsVerifiedAndItsImitatorIsNot(t *testing.T) {
	b := newBed(t)
	b.Up("w", "--on-handoff", `echo "[$XFER_HANDOFF_FROM]" >>senders`, "--config", b.Write("w.toml", `
[handlers.job]
plugin = "shell"
from = ["pi"]
config.command = "sh -c 'cat >>work'"`))
	pi, other := b.pi(), b.shell()

	other.run(0, "XFER_NAME=pi xfer-adapterd send w /dev/null forged --kind task", "delivered", "arrived unverified (not-holder)")
	b.arrived("w", "forged", "unverified (not-holder)")
	expect.Eventually(t, "an empty XFER_HANDOFF_FROM", func() bool { return b.Read("senders") == "[]\n" })
	other.run(0, `test -z "$(xfer inbox take --from pi)"`)
	if frames := b.Read("frames"); frames != "" {
		t.Errorf("pi was asked: %s", frames)
	}

	pi.run(0, "xfer whoami", "pi  verified (descendant)")
	pi.run(0, "tell w child")
	b.arrived("w", "child", "verified (descendant)")
	// A handler starts Handoffs in order, so it has passed over the forged one.
	expect.Eventually(t, "the handler", func() bool { return strings.Contains(b.Read("work"), `"child"`) })
	if strings.Contains(b.Read("work"), "forged") {
		t.Error("the handler ran for a forged claim")
	}

	// pi sets no reply_to, so its next Handoff is the reply.
	other.run(0, "xfer send pi /dev/null question --kind task --from w --wait-reply 1m",
		`"summary":"from pi"`, `"verification":"verified","name":"pi","method":"process","kind":"pi"`)
}

func TestNestedHolderCannotSpeakAsOuter(t *testing.T) {
	b := newBed(t)
	b.Up("w")
	outer := b.shellIn(b.Command("up", "--name", "outer", "--", "sh"))
	outer.run(0, "tell w direct")
	b.arrived("w", "direct", "verified (descendant)")
	const nested = "xfer up --name inner -- xfer-adapterd send w /dev/null --kind task "
	outer.run(0, nested+"own")
	if r := b.arrived("w", "own", "verified (descendant)"); r.From != "inner" {
		t.Errorf("the nested sender spoke as %q", r.From)
	}
	outer.run(0, nested+"borrowed --from outer")
	if r := b.Pending("w")[2]; r.Sender.Verification != "unverified" {
		t.Errorf("a borrowed name arrived %v", r.Sender)
	}
}

func TestSenderGoneBeforeItIsRead(t *testing.T) {
	b := newBed(t)
	w := b.Up("w")
	pi := b.pi()
	b.pause(w)
	const frame = `{"type":"xfer-notify","msg_id":"1","from":"pi","summary":"gone"}`
	pi.run(0, fmt.Sprintf(`node -e 'require("net").connect(%q).write(%q, () => process.exit())'`, b.Dir.Socket("w"), frame+"\n"))
	w.Signal(syscall.SIGCONT)
	b.arrived("w", "gone", "unverified (no-credentials)")
}

// pause returns once p has stopped.
func (b bed) pause(p *testbed.Process) {
	b.t.Helper()
	p.Signal(syscall.SIGSTOP)
	var status syscall.WaitStatus
	if _, err := syscall.Wait4(p.PID(), &status, syscall.WUNTRACED, nil); err != nil {
		b.t.Fatal(err)
	}
}

func TestPIDNamespaces(t *testing.T) {
	b := newBed(t)
	const unshare = "unshare --user --map-root-user --pid --fork --kill-child --mount --mount-proc "
	if out, err := b.Program("sh", "-c", unshare+"true").CombinedOutput(); err != nil && (os.Getenv("CI") == "" || runtime.GOOS != "linux") {
		t.Skipf("this system allows no pid namespace: %s", out)
	}
	b.Up("w")
	pi, other := b.pi(), b.shell()
	const send = "xfer-adapterd send w /dev/null --kind task --from pi "
	pi.run(0, unshare+send+"inside")
	b.arrived("w", "inside", "verified (descendant)")
	other.run(0, unshare+send+"forged")
	b.arrived("w", "forged", "unverified (not-holder)")

	// To a daemon in a namespace, sender and holder both have the pid 0.
	b.Start(b.Program("sh", "-c", "exec "+unshare+"xfer-adapterd up --name boxed")).Await("inbox: ")
	other.run(0, "tell boxed outside --from pi")
	b.arrived("boxed", "outside", "unverified (no-credentials)")
}

func TestProgramNamedSSHIsARelay(t *testing.T) {
	b := newBed(t)
	b.Up("w")
	lead := b.shellIn(b.Command("up", "--name", "lead", "--", "sh"))
	// A document that does not fit in a frame goes as a file.
	b.Write("large", strings.Repeat("x", 1<<20))
	lead.run(0, "cp "+b.Binary+" ssh && ./ssh send w large relayed --kind task")
	if r := b.arrived("w", "relayed", "unverified (relayed)"); r.File == "" || r.Document != nil {
		t.Errorf("the file %q was opened", r.File)
	}
}

func TestSSHLink(t *testing.T) {
	b := newBed(t)
	ssh, keygen, sshd := testbed.Need(t, "ssh"), testbed.Need(t, "ssh-keygen"), testbed.Need(t, "/usr/sbin/sshd")
	b.must(b.Program(keygen, "-q", "-t", "ed25519", "-N", "", "-f", "key").Run())
	config := b.Write("sshd_config", fmt.Sprintf("HostKey %s\nAuthorizedKeysFile %[1]s.pub\nStrictModes no\nUsePAM no\n", b.Path("key")))
	if _, err := os.Stat("/run/sshd"); err != nil && os.Getuid() == 0 {
		// As root it wants that directory, so it gets a /run of its own.
		sshd = b.Write("sshd", `#!/bin/sh
exec unshare --mount sh -c 'mount -t tmpfs none /run && mkdir -m 755 /run/sshd && chmod 755 /run && exec /usr/sbin/sshd "$@"' sh "$@"`)
	}
	if out, err := b.Program(sshd, "-t", "-f", config).CombinedOutput(); err != nil && os.Getenv("CI") == "" {
		t.Skipf("sshd cannot run here: %s", out)
	}
	b.Up("w")
	// sshd serves this one connection on its stdin, so no port is opened. What
	// is sent to "far" reaches w from sshd, and to "back" from ssh.
	link := b.Start(b.Program(ssh, "-v", "-N", "-F", "none", "-i", "key", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=no",
		"-o", "UserKnownHostsFile=/dev/null", "-o", "ProxyCommand="+sshd+" -i -e -f "+config,
		"-L", b.Dir.Socket("far")+":"+b.Dir.Socket("w"), "-R", b.Dir.Socket("back")+":"+b.Dir.Socket("w"), "localhost"))
	link.Await("remote forward success")

	for _, name := range []string{"far", "back"} {
		frame := testbed.Notify(name, name, "")
		frame.Document, frame.File = nil, b.Write("private", "not for the far machine")
		_, err := b.Call(name, frame)
		b.must(err)
		if r := b.arrived("w", frame.Summary, "unverified (relayed)"); r.Document != nil {
			t.Errorf("the file sent through %q was opened", name)
		}
	}
	sh := b.shell()
	sh.run(0, "echo body | xfer send far - inline --kind task --from w")
	if r := b.arrived("w", "inline", "unverified (relayed)"); !strings.HasSuffix(r.Text(), "body\n") {
		t.Errorf("the inline document is %q", r.Text())
	}
	sh.run(0, "tell w claim --from far")
	b.arrived("w", "claim", "unverified (relayed)")
}

func TestOnHandoffGetsOnlyPlainIDs(t *testing.T) {
	b := testbed.New(t)
	b.Up("w", "--on-handoff", `eval "echo [$XFER_HANDOFF_ID]" >>ids`)
	for i, id := range []string{"$(touch marker)", "a.b_c-1"} {
		if _, err := b.Call("w", testbed.Notify(id, "", "x")); err != nil {
			t.Fatal(err)
		}
		expect.Eventually(t, "the line to run", func() bool { return strings.Count(b.Read("ids"), "\n") == i+1 })
	}
	if _, err := os.Stat(b.Path("marker")); err == nil || b.Read("ids") != "[]\n[a.b_c-1]\n" {
		t.Errorf("got %q", b.Read("ids"))
	}
}
