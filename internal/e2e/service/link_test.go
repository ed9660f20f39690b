package service

import "testing"

func TestAServiceKeepsALinkUp(t *testing.T) {
	run(t, `
link_pid() { xfer-adapterd service status --link box --json | sed 's/.*"pid":\([0-9]*\).*/\1/'; }
held_by_service() { xfer-adapterd link list --json | grep '"state":"up"' | grep "\"pid\":$(link_pid),"; }
replaced() { [ "$(link_pid)" != "$1" ] && held_by_service; }
fails xfer-adapterd service install --link box

xfer-adapterd link add box --command "xfer-adapterd link serve --peer laptop --dir $PWD/far"
xfer-adapterd service install --link box | grep 'the link box runs under systemd'
held_by_service

first=$(link_pid)
kill -9 "$first"
wait_for replaced "$first"
xfer-adapterd service logs --link box | grep 'the link is up'

xfer-adapterd service uninstall --link box
xfer-adapterd link list --json | grep '"state":"down"'
`)
}
