// Package service tests the real binary under a real systemd user manager.
package service

import (
	"runtime"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/service/servicetest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/manualtest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// functions are for the scripts. Since "sh -e" ignores a command after "!",
// they use "fails".
const functions = `
x() { xfer-adapterd "$@" --name worker; }
pid() { systemctl --user show --value --property=MainPID xfer-adapterd-worker; }
answers_as_other_than() { [ "$(pid)" != "$1" ] && x status --json | grep "\"pid\":$(pid),"; }
send() { echo "document of $1" | xfer-adapterd send worker - "$1" --kind task; }
fails() { if "$@"; then echo "should have failed: $*"; exit 1; fi; }
set -x
`

func run(t *testing.T, script string) {
	t.Helper()
	t.Parallel()
	servicetest.Run(t, functions+script, testbed.Build(t, "cmd/xfer-adapterd", false))
}

func TestTheGuideForAService(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "make")
	block := manualtest.Blocks(manualtest.Section(t, "docs/guide.md", "A service"))[0]
	out := servicetest.Run(t, `git init -q app && cd app
git -c user.name=Me -c user.email=me@example.com commit -q --allow-empty -m Start
printf 'test:\n\t@echo all tests pass\n' >Makefile
`+block.Text, testbed.Build(t, "cmd/xfer-adapterd", false), testbed.Build(t, "cmd/xfer", false))
	expect.Contains(t, out, append(manualtest.Promised(block.Text), "all tests pass")...)
}

func TestLifeOfAService(t *testing.T) {
	run(t, `
touch adapterd.toml
x service install --config adapterd.toml >installed
grep "runs under systemd as pid $(pid);" installed
send one

first=$(pid)
kill -9 "$first"
wait_for answers_as_other_than "$first"
send two
[ "$(x inbox list | grep -c -e 'document of one' -e 'document of two')" = 2 ]
x service status | grep "is running as pid $(pid)"
[ "$(x service logs | grep -c 'up as "worker"')" = 2 ]

second=$(pid)
x service restart
answers_as_other_than "$second"

third=$(pid)
echo 'handlers.copy = { plugin = "shell", config.command = "tee copied" }' >adapterd.toml
systemctl --user reload xfer-adapterd-worker
reloaded() { x service logs | grep 'reloaded the config'; }
wait_for reloaded
send three
wait_for grep 'document of three' copied
[ "$(pid)" = "$third" ]

x service uninstall
fails kill -0 "$third"
fails x service status
fails test -e .config/systemd/user/xfer-adapterd-worker.service
fails send four
[ "$(x inbox take | wc -l)" = 3 ]
`)
}

func TestAHandlerInAPrivateBin(t *testing.T) {
	run(t, `
mkdir -p 'my bin' .config/xfer
printf '#!/bin/sh\ncat >"$HOME/handled"\n' >'my bin/private-handler'
chmod +x 'my bin/private-handler'
echo 'handlers.a = { plugin = "shell", config.command = "private-handler" }' >.config/xfer/adapterd.toml

fails x service install 2>refusal
grep private-handler refusal
fails test -e .config/systemd/user/xfer-adapterd-worker.service

PATH="$HOME/my bin:$PATH" xfer-adapterd service install --name worker
send one
wait_for grep 'document of one' handled
`)
}

func TestANameInUseIsNotInstalled(t *testing.T) {
	run(t, `
xfer-adapterd up --name worker >log 2>&1 &
wait_for x status
fails x service install 2>refusal
grep 'already in use' refusal
fails test -e .config/systemd/user/xfer-adapterd-worker.service
send one
kill $!
`)
}

func TestWithoutAManager(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("launchd is always there")
	}
	b := testbed.New(t)
	b.Env = append(b.Env, "PATH="+b.Path("empty"), "XDG_RUNTIME_DIR="+b.Path("tmp"))
	for _, command := range []string{"install", "status", "uninstall"} {
		r := b.Try("", "service", command, "--name", "worker")
		if r.Status != 1 || !strings.Contains(r.Stderr, "no service manager") || !strings.Contains(r.Stderr, "xfer up") {
			t.Errorf("service %s: %+v", command, r)
		}
	}
}
