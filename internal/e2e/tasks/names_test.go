package tasks

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestMailForANameThatIsDown(t *testing.T) {
	b := newBed(t)
	b.known("worker", "--config", b.Write("small.toml", "max_pending_mib = 1"))
	lead, s := b.agent("lead"), b.shell()
	lead.Do(1, "xfer send worker /dev/null hi --kind task", "ask and tell", "not-delivered")
	lead.Do(1, "xfer tell worker hi --if-running", "not running")
	lead.Do(1, "yes | head -c 2000000 | xfer tell worker big --file -", "not-delivered")
	lead.Do(0, "xfer send worker /dev/null kept --kind notification --keep 1h", " delivered")
	id := ask(lead, "worker Do")
	s.Do(0, "xfer list --down --json", `"name":"worker"`, `"alive":false`)

	b.Up("worker", b.worker("echo at last", "")...) // a handler that is new gets it too
	lead.Do(0, "xfer wait "+id, "at last")
}

func TestStoredMailGetsTheLabelThatADaemonWouldGive(t *testing.T) {
	b := newBed(t)
	b.Up("service")
	attached := b.shell()
	attached.Do(0, "xfer attach --name service")
	senders := map[string]*testbed.Shell{"descendant": b.agent("lead"), "callback": attached, "borrowed": b.shell()}
	b.known("down")
	b.Up("up")
	for method, s := range senders {
		for _, to := range []string{"up", "down"} {
			s.Do(0, "xfer tell "+to+" hi --json", `"verification":"verified"`, `"method":"`+method+`"`)
		}
	}
	id := ask(senders["borrowed"], "up Do --name down")
	senders["borrowed"].Do(0, "xfer reply "+id+" /dev/null claimed --name up --json", `"reason":"denied"`)
}

func TestWhoMayBorrow(t *testing.T) {
	b := newBed(t)
	b.Up("worker")
	daemon, attached, s := b.Up("service"), b.shell(), b.shell()
	attached.Do(0, "xfer attach --name service")
	s.Do(1, "xfer tell worker hi --name worker", "cannot be borrowed", "attach --name worker")
	s.Do(1, "XFER_NAME=free xfer tell worker hi", "XFER_NAME", "--name free")
	s.Do(1, "XFER_NAME=free xfer reply abcdef /dev/null hi --status working", "XFER_NAME")
	attached.Do(1, "xfer tell worker hi --name free", `sends as "service"`)
	daemon.Stop()
	s.Do(1, "xfer tell worker hi --name service", "is attached")
	b.wantPending("worker")
	attached.Do(0, "xfer tell worker hi --json", `"name":"service","method":"borrowed"`)

	// A borrowed name's Inbox leaves a bare take as it was.
	s.Do(0, "xfer tell worker hello && xfer tell cli back --name other && xfer inbox take", "hello")
	s.Do(0, "xfer inbox list --name cli", "back")
}

func TestAnAgentCanAskThePerson(t *testing.T) {
	b := newBed(t)
	id := ask(b.agent("worker"), "cli Which branch")
	b.shell().Do(0, "xfer tasks && xfer reply "+id+" Main", "Which branch")
	b.stands(id, task.Done, false)
}

func TestStartsAndStopsAreNoErrors(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	const count = 25
	sender := b.Start(b.Program("sh", "-ec", fmt.Sprintf("for n in $(seq %d); do xfer tell worker $n --name lead; done; echo sent all", count)))
	for !strings.Contains(sender.Output(), "sent all") && !strings.Contains(sender.Output(), "❌") {
		b.known("worker")
	}
	if b.ends(sender, 0); len(b.Pending("worker")) != count {
		t.Errorf("got %q", b.summaries("worker"))
	}
}

func TestTheStampHasTheCallersBranch(t *testing.T) {
	b := newBed(t)
	b.Write(".git/HEAD", "ref: refs/heads/main\n")
	b.Write("fix/.git/HEAD", "ref: refs/heads/fix\n")
	b.Write("fix/sub/.keep", "")
	b.agent("lead").Do(0, "cd fix/sub && xfer tell lead hi && xfer inbox take", "project=fix", "branch=fix")
}

func TestAnAgentsNameIsNeverTheDefault(t *testing.T) {
	b := newBed(t)
	server := b.Program("sh", "-c", "xfer-adapterd mcp --name shop; true")
	stdin, err := server.StdinPipe()
	expect.OK(t, err)
	defer stdin.Close()
	b.Start(server)
	expect.Eventually(t, "the agent", func() bool { return b.Dir.Settings("shop").Agent })
	// The server attaches the process that started it, so this one is set apart.
	out, _ := b.Program("sh", "-c", "(exec >out 2>&1; while kill -0 $$ 2>/dev/null; do sleep 0.01; done; xfer inbox take; echo end) &").CombinedOutput()
	expect.Eventually(t, "the take", func() bool { return strings.Contains(b.Read("out"), "end\n") })
	expect.Contains(t, string(out)+b.Read("out"), "--name shop")
}

func TestBadInputChangesNothing(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	b.Write("plan.md", "plan")
	s := b.shell()
	for _, id := range []string{"one-abcdef", "two-abcdef"} {
		daemon := b.Up("worker")
		_, err := b.Call("worker", testbed.Notify(id, "x", ""))
		expect.OK(t, err)
		daemon.Stop()
	}
	before := s.Do(0, "find .pi -type f ! -name lock | sort | xargs cksum")
	for line, want := range map[string]string{
		"ask wroker hi":      `did you mean "worker"`,
		"tell nobody hi":     "list --down",
		"ask worker plan.md": "--file plan.md",
		"tell worker -":      "--file -",
		"ask worker hi --deadline 2001-01-01T00:00:00Z":    "has passed",
		"ask worker hi --deadline -5m":                     "30m",
		"ask worker hi --file missing":                     "missing: no such file",
		"ask cli hi --wait 1m":                             "waiting for itself",
		"tell worker hi --re nope00":                       "tasks --closed",
		"wait nope00":                                      "tasks --closed",
		"cancel nope00":                                    "tasks --closed",
		"thread nope00":                                    "tasks --closed",
		"reply nope00 hi --name worker":                    "check the id",
		"reply abcdef hi --name worker":                    "give the whole id",
		"reply one-abcdef hi --status maybe":               "needs-input",
		"ask worker hi -f plan.md":                         "write --file",
		"ask worker hi -wait=1s":                           "write --wait",
		"tell worker hi -n lead":                           "write --name",
		"reply one-abcdef hi -status failed --name worker": "write --status",
		"take":                     "did you mean inbox take",
		"aks worker hi":            "did you mean ask",
		"inbox list --name wroker": `did you mean "worker"`,
	} {
		if out := s.Do(1, "xfer "+line, want); strings.Count(out, "\n") != 1 {
			t.Errorf("%s printed more than a line:\n%s", line, out)
		}
	}
	if after := s.Do(0, "find .pi -type f ! -name lock | sort | xargs cksum"); after != before {
		t.Errorf("the directory was\n%s\nand is\n%s", before, after)
	}
	s.Do(0, "mkfifo pipe && exec 3<>pipe && echo diff >&3 && xfer tell worker hi <&3", "--file -")
}

func TestUnquotedWords(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	b.Write("test", "a file")
	s := b.shell()
	s.Do(0, "xfer tell worker run ls -l")
	s.Do(0, "xfer tell worker 'run rm -f'")
	s.Do(0, "xfer tell worker Review test", "--file test")
	b.wantPending("worker", "run ls -l", "run rm -f", "Review test")

	id := ask(s, "worker hi --name lead")
	s.Do(0, "xfer reply "+id+" test passes now --name worker", `"test" was sent as the document, and the task is still delivered`)
	s.Do(1, "xfer cancel "+id, "--name lead", "--force")
}

func TestCompletion(t *testing.T) {
	b := newBed(t)
	b.known("worker")
	s := b.shell()
	id := ask(s, "worker hi")
	s.Do(0, "xfer __complete ask ''", "worker\n")
	s.Do(0, "xfer __complete wait ''", id+"\n")
	s.Do(0, "xfer __complete tell worker hi --re ''", id+"\n")
}

func TestANewcomersSlipsAreExplained(t *testing.T) {
	b := newBed(t)
	b.Up("counter", "--config", b.Write("c.toml", "[handlers.count]\nplugin = 'shell'\nconfig.command = 'wc'"))
	s := b.shell()
	b.awaitNote(ask(s, "counter Count"), "reply = true")
	s.Do(0, "xfer group add team counter && xfer pause counter")
	s.Do(1, "xfer ask team Count", `"@team"`)
	s.Do(0, "xfer list", "paused")
	s.Do(0, "xfer status counter", "resume counter")
	s.Do(0, "xfer list '--dir=~/.pi/xfer'", "counter")
}
