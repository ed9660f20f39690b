package link

import (
	"bufio"
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/transport/link"
)

func TestEveryEndOfATaskOnTheFarMachineReachesItsAsker(t *testing.T) {
	for name, end := range map[string]struct{ config, line, state string }{
		"its Inbox is deleted": {"", "rm -r .pi/xfer/worker.inbox.jsonl*", "failed"},
		"it is silent":         {"retention = '1s'", "xfer inbox take --name worker", "expired"},
		"the link is removed":  {"", "xfer link remove laptop --force", "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := linked(t)
			w.box.Up("worker", "--config", w.box.Write("c.toml", end.config)).Stop()
			id := w.laptop.id("xfer ask worker@box Review")
			w.box.do(end.line)
			w.laptop.sh.Do(4, "xfer wait --timeout 30s "+id, end.state)
			w.box.awaitState(id, end.state)
		})
	}
}

func TestATaskThatExpiresForItsAskerIsNotRunLater(t *testing.T) {
	w := linked(t)
	w.box.know("worker")
	w.laptop.Up("lead", "--config", w.laptop.Write("c.toml", "retention = '1s'")).Stop()
	id := w.laptop.id("xfer ask worker@box Review --name lead")
	w.laptop.awaitState(id, "expired")
	w.box.awaitState(id, "expired")
	if pending := w.box.summaries("worker"); len(pending) > 0 {
		t.Errorf("the worker has %q", pending)
	}
}

func TestAReplyGoesOnlyToTheMachineThatAsked(t *testing.T) {
	for name, cloned := range map[string]bool{"another laptop": false, "a clone": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box, first, second := newMachine(t, testbed.New(t)), newMachine(t, testbed.New(t)), newMachine(t, testbed.New(t))
			add := "xfer link add box --allow '*' --command " + argv.Join(argv.Join(box.Binary, "link", "serve", "--peer", "laptop", "--dir", string(box.Dir)))
			box.know("worker")
			second.know("lead")
			first.do(add)
			if cloned {
				second.do("mkdir -p .pi/xfer/links && cp -r " + first.Dir.Link("box") + " .pi/xfer/links/")
			}
			id := first.id("xfer ask worker@box Review --name lead")
			first.do("xfer link down box")
			second.do(add)
			box.do("xfer reply " + id + " Secret --name worker")
			box.do("xfer tell lead@laptop Later --name worker")
			second.arrived("lead", "Later", "worker@box", byLink)
			if got := second.summaries("lead"); len(got) != 1 {
				t.Errorf("the second laptop has %q", got)
			}
			second.do("xfer link down box")
			first.do("xfer tell worker@box Back --name lead")
			first.do("xfer wait --timeout 30s --name lead "+id, "Secret")
		})
	}
}

// The laptop's end runs in this process, where synctest sets its clock to the year 2000.
func TestADeadlineHoldsWhenTheClocksDisagree(t *testing.T) {
	box := newMachine(t, testbed.New(t))
	box.know("worker")
	serve := box.Command("link", "serve", "--peer", "laptop")
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	expect.OK(t, errors.Join(err, syscall.SetNonblock(pair[0], true)))
	ours, theirs := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
	serve.Stdin, serve.Stdout = theirs, theirs
	box.Start(serve)
	theirs.Close()

	h := handoff.Handoff{ID: handoff.NewID(), From: "lead", To: "worker", Kind: handoff.Task, Summary: "Review"}
	synctest.Test(t, func(t *testing.T) {
		session, err := link.Open(t.Context(), ours, link.End{Link: "box", Names: func() []link.Name { return nil }}, "id")
		expect.OK(t, err)
		h.Stamp(nil, &handoff.Terms{Deadline: time.Now().Add(time.Hour)})
		lead := handoff.Label{Claimed: "lead", Verification: handoff.Verified, Name: "lead", Method: handoff.ByProcess}
		_, err = (&link.Transport{Session: session, Sender: lead}).Send(t.Context(), &h)
		session.Close()
		expect.OK(t, err)
	})
	box.do("xfer tasks --name worker --json", h.ID, `"state":"delivered"`)
}

func TestAnUnverifiedReplyClosesTheTaskOnNeitherMachine(t *testing.T) {
	w := linked(t)
	w.box.Up("worker")
	id := w.laptop.id("xfer ask worker@box Review")
	w.box.do("xfer reply "+id+" /dev/null Forged --name worker", "unverified")
	w.box.do("xfer tasks --name worker", id)
	w.laptop.do("xfer tasks", id)
}

// A command announces a borrowed name only after it has begun to listen on it.
func TestMailForANameThatIsJustBeingBorrowedKeepsItsLabel(t *testing.T) {
	w := linked(t)
	w.box.know("worker")
	listener, err := net.Listen("unix", w.box.Dir.Socket("worker"))
	expect.OK(t, err)
	go func() {
		defer listener.Close()
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			if line, _ := bufio.NewReader(conn).ReadString('\n'); line != "" {
				t.Errorf("the borrower was sent %s", line)
			}
		}
	}()
	w.laptop.do("xfer tell worker@box Hello --name lead")
	w.box.arrived("worker", "Hello", "lead@laptop", byLink)
}
