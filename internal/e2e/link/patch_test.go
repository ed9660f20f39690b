package link

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestAFixComesBackByteForByteThoughTheLinkIsCut(t *testing.T) {
	testbed.Need(t, "git")
	w := linked(t)
	const fix, binary = "fixed\r\n\xff\xfe with no line end", "\x00\x01\x02\xff"
	w.laptop.do(`git init -q app && cd app && echo broken >code && echo old >gone && git add . &&
		git -c user.name=t -c user.email=t@example.com commit -qm first && echo 'a failing test' >test`)
	w.box.do("git clone -q " + w.laptop.Path("app") + " app")
	w.box.Write("fix", fix)
	w.box.Write("binary", binary)
	w.box.do("mkfifo go")
	work := w.box.Write("work", "#!/bin/sh -e\ngrep failing test\nread -r _ <~/go\ncp ~/fix code; cp ~/binary new; chmod +x new; rm gone\n")
	w.box.Up("worker", "--config", w.box.Write("worker.toml",
		"[handlers.fix]\nplugin = 'shell'\nfrom = ['cli@laptop']\ngit = '~/app'\nconfig = { command = ['"+work+"'], reply = true }\n"))

	command := w.laptop.Program("sh", "-c", `cd app && exec xfer ask worker@box "Fix it" --git --wait 10m`)
	ask := w.laptop.Start(command)
	ask.Await(" delivered")
	id := regexp.MustCompile(`(\S+) delivered`).FindStringSubmatch(ask.Output())[1]
	w.laptop.awaitState(id, "taken")

	// The reply is sent while the link is cut, and cannot connect.
	keys := w.box.Read("authorized_keys")
	w.box.Write("authorized_keys", "")
	w.cut()
	ask.Await("the link box is down")
	w.box.do("echo >go")
	w.box.awaitState(id, "done")
	w.box.Write("authorized_keys", keys)
	w.laptop.do("xfer tell worker@box Back")
	if ask.Wait() != 0 {
		t.Fatal(ask.Output())
	}

	w.laptop.do("xfer apply " + id + " && test -x new && test ! -e gone && grep -q failing test")
	if code, added := w.laptop.Read("app/code"), w.laptop.Read("app/new"); code != fix || added != binary {
		t.Errorf("the checkout has %q and %q", code, added)
	}
	w.box.do("xfer inbox show --json --name worker "+id, `"name":"cli@laptop","method":"link"`)
	expect.Contains(t, ask.Output(), `"name":"worker@box","method":"link"`)
	if _, err := os.Stat(w.box.Path("app/new")); err == nil {
		t.Error("the worker's own clone was changed")
	}
}

func TestTheWorkOfACancelledTaskComesBack(t *testing.T) {
	testbed.Need(t, "git")
	w := linked(t)
	w.laptop.do(`git init -q app && cd app && git -c user.name=t -c user.email=t@example.com commit -qm first --allow-empty`)
	w.box.do("git clone -q " + w.laptop.Path("app") + " app")
	w.box.Up("worker", "--run", "sh -c 'echo half >work; echo >~/begun; sleep 600'", "--git", w.box.Path("app"))
	id := w.laptop.id("xfer ask worker@box Work --git")
	expect.Eventually(t, "the work to begin", func() bool { return w.box.Read("begun") != "" })
	w.laptop.do("xfer cancel " + id)
	expect.Eventually(t, "the work", func() bool { return strings.Contains(w.laptop.Run("thread", id), "The work so far") })
	w.laptop.do("xfer apply "+id+" && cat work", "closed as cancelled", "half")
}
