package service

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func wantJSON(t *testing.T, what, lines string) {
	t.Helper()
	for line := range strings.Lines(lines) {
		if !json.Valid([]byte(line)) || line[0] != '{' {
			t.Errorf("%s printed a line that is not a JSON object: %s", what, line)
		}
	}
}

// Each line is the exit status, a command, and a part of what it must print. ID is a task's.
const jsonCommands = `
0 version => "os":
0 config check c.toml => {"outcome":"valid","path":
0 handlers test echo --config c.toml => {"event":"reply","status":"done"
0 reload w => {"outcome":"reloaded","name":"w"}
0 status w => "inbox_limit":1073741824
0 list => "name":"w"
0 describe Echoes --name w => {"text":"Echoes"}
0 group add team w => {"name":"team","members":["w"]}
0 group list => "waiting":0
0 group remove team w => "members":[]
0 group remove team => "outcome":"removed"
0 pause w => {"outcome":"paused","name":"w"}
0 resume w => "resumed"
0 wait ID => "body":"one\r\n<two>"
0 wait ID => "document":"
0 thread ID => "status":"done"
0 tasks --since 1h => "section":
0 trace ID => "event":"stored"
0 log => "event":"started"
0 inbox show ID --name w => "body":"one\r\n<two>"
0 inbox take --name away => "body":""
0 inbox restore OPEN --name away => "restored"
0 tell w Note --file task.txt => "delivered"
0 inbox list --name w => "body":"one\r\n<two>"
0 tell away Hello => "outcome":"delivered"
0 send w task.txt Hello --kind notification => {"warning":"it arrived unverified
0 cancel OPEN => {"outcome":"cancelled","id":
0 retry OPEN => "retry_of":
0 handlers list --name w => "backlog":
0 handlers retry --all --name w => {"outcome":"revived","count":0}
0 handlers drop --all --name w => "dropped"
0 mesh key --name w => {"text":"
0 plugin new mine => {"outcome":"created","path":"mine/main.go"}
0 install --host claude => {"outcome":"create",
0 install --host generic --into skill => {"outcome":"create",
0 uninstall => {"outcome":"remove",
0 service print --format systemd --name w => {"text":"# Written by
0 link add box --command FAR => {"outcome":"up","name":"box"
0 link list => "state":"up"
0 link down box => "stopped"
0 link remove box => "removed"
0 attach --name w => "attached"
0 whoami => "method":"callback"
0 detach --name w => "detached"
0 doctor => "level":"ok"
0 down w --drain => {"outcome":"stopped","name":"w"}
0 gc => {"note":"Nothing is stale."}
0 forget away --force => "forgotten"
0 up w --check => "@message":"xfer-adapterd is up"
1 ask nobody Hello => "exit_status":1,"outcome":"not-delivered"}
1 send nobody task.txt Hello --kind task => "outcome":"not-delivered"}
1 tasks --no-such-flag => {"error":"unknown flag: --no-such-flag
1 no-such-command => {"error":"unknown command
1 inbox => {"error":"a command is missing
1 cancel => {"error":"usage:
1 top => {"error":"top draws a screen
1 up w --config missing.toml => {"error":"read the config
3 ask w Hello --wait 1ms => "exit_status":3}
`

func TestEveryCommandPrintsOnlyJSON(t *testing.T) {
	b := newBed(t)
	b.Up("w", "--config", b.Write("c.toml", "[handlers.echo]\nplugin = 'shell'\nconfig = { command = 'cat', reply = true }"))
	b.Run("up", "away", "--", "true")
	words := strings.NewReplacer("ID", ask(b, "w", "--file", b.Write("task.txt", "one\r\n<two>")), "OPEN", ask(b, "away"),
		"FAR", "xfer-adapterd link serve --peer here --dir "+testbed.ShortDir(t))
	t.Cleanup(func() { b.Try("", "link", "down", "box") })
	for line := range strings.Lines(strings.TrimPrefix(jsonCommands, "\n")) {
		command, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		args := append(strings.Fields(command)[1:], "--json")
		for i := range args {
			args[i] = words.Replace(args[i])
		}
		r := b.Try("", args...)
		if wantJSON(t, command, r.Stdout+r.Stderr); strconv.Itoa(r.Status) != command[:1] || !strings.Contains(r.Stdout+r.Stderr, want) {
			t.Errorf("%s: %+v, want %s", command, r, want)
		}
		if strings.Contains(r.Stdout, `{"error":`) {
			t.Errorf("%s printed its error on stdout", command)
		}
	}
}

func TestEveryLineOfAJSONLogIsJSON(t *testing.T) {
	b := newBed(t)
	daemon := b.Start(b.Command("up", "w", "--log-json", "--run", "sh -c 'echo oops >&2'"))
	daemon.Await(`"inbox":`)
	b.Run("ask", "w", "Work", "--wait", "1m")
	daemon.Await("oops")
	second := b.Try("", "up", "w", "--log-json")
	daemon.Stop()
	wantJSON(t, "up --log-json", daemon.Output()+second.Stdout+second.Stderr)
	expect.Contains(t, second.Stderr, "in use")
}
