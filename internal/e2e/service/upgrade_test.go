package service

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/service/servicetest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// worker installs a service whose command notes each run in the file "runs". A task
// whose document is "hold-N" then waits for a file of that name.
const worker = `
cat >job.sh <<'END'
read -r what
echo "$1:$what" >>runs
case $what in hold*) until [ -e "$what" ]; do sleep 0.05; done ;; esac
END
configure() { echo "handlers.job = { plugin = 'shell', concurrency = 2, config = { command = '$1', reply = true } }" >adapterd.toml; }
give() { echo "$1" | xfer-adapterd ask worker "$1" --file - -q; }
finished() { xfer-adapterd wait "$@" --timeout 1m; }
configure 'sh job.sh v1'
x service install --config adapterd.toml
`

func TestALongTaskRunsOnceThroughAReloadADrainAndAnUpgrade(t *testing.T) {
	run(t, worker+`
long=$(give hold-1)
wait_for grep hold-1 runs
configure 'sh job.sh v2'
systemctl --user reload xfer-adapterd-worker
finished "$(give during)"

cp /run/bin/xfer-adapterd new && mv new /run/bin/xfer-adapterd
first=$(pid)
x down --drain 2>said &
wait_for grep "finish $long" said
late=$(give hold-2)
touch hold-1
wait $!
finished "$long"
fails x doctor >report
grep 'fix: xfer service restart --name worker' report
x service restart
answers_as_other_than "$first"

wait_for grep hold-2 runs
second=$(pid)
xfer-adapterd service restart --name worker 2>interrupted &
wait_for grep "finish $late" interrupted
kill $!
finished "$(give after-an-interrupted-restart)"
x service install --config adapterd.toml 2>said &
wait_for grep "finish $late" said
[ "$(pid)" = "$second" ]
touch hold-2
wait $!
answers_as_other_than "$second"
finished "$late"
x doctor
[ "$(xargs <runs)" = "v1:hold-1 v2:during v2:hold-2 v2:after-an-interrupted-restart" ]
`)
}

func TestABrokenConfigStopsAServiceAndSaysWhy(t *testing.T) {
	run(t, worker+`
first=$(pid)
configure 'shh job.sh v1'
fails systemctl --user reload xfer-adapterd-worker
fails x service restart 2>refusal
grep shh refusal
echo 'retension = "1d"' >adapterd.toml
fails x service restart --now 2>refusal
grep 'did you mean retention' refusal
mv /run/bin/xfer-adapterd moved
fails ./moved service restart --name worker 2>refusal
grep 'is gone' refusal
mv moved /run/bin/xfer-adapterd
[ "$(pid)" = "$first" ]

kill -9 "$first"
wait_for systemctl --user is-failed xfer-adapterd-worker
[ "$(x service logs | grep -c '^❌.*did you mean retention')" = 1 ]
fails x service status >said
grep 'did you mean retention' said
fails x doctor >report
grep 'has stopped: .*did you mean retention' report
configure 'sh job.sh v1'
x service restart
finished "$(give mended)"
x doctor
`)
}

func TestAnUpgradeFromTheLastReleaseCutsNoTaskShort(t *testing.T) {
	t.Parallel()
	released := filepath.Join(t.TempDir(), "released")
	expect.OK(t, os.Symlink(testbed.V2.Binary(t), released))
	servicetest.Run(t, functions+`
mv /run/bin/xfer-adapterd /run/bin/new
mv /run/bin/released /run/bin/xfer-adapterd
`+strings.Replace(worker, "concurrency = 2,", `timeout = \"1h\", kinds = \"task\",`, 1)+`
echo 'read -r record; case $record in *hold*) echo long >>runs; until [ -e hold ]; do sleep 0.05; done ;; *) echo next >>runs ;; esac' >job.sh
long=$(give hold)
next=$(give next)
wait_for grep long runs
first=$(pid)
mv /run/bin/new /run/bin/xfer-adapterd
fails x service restart 2>refusal
grep 'too old to drain' refusal

xfer-adapterd pause worker
touch hold
idle() { x status --json | grep '"state":"idle"'; }
wait_for idle
x service install --config adapterd.toml
xfer-adapterd resume worker
answers_as_other_than "$first"
finished "$long" "$next"
[ "$(xargs <runs)" = "long next" ]
`, testbed.Build(t, "cmd/xfer-adapterd", false), released)
}
