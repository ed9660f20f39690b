package link

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
	"github.com/xferadapterd/xfer-adapterd/internal/wire"
)

// Each test here is the laptop trying to be more on the box than it is.

func TestALinksNamesAreNeverLocalOnes(t *testing.T) {
	w := linked(t)
	rule := func(name, from string) string {
		return fmt.Sprintf("[handlers.%s]\nplugin = 'shell'\nfrom = [%q]\nconfig.command = ['sh', '-c', 'cat >>%s']\n", name, from, w.box.Path(name))
	}
	w.box.Up("worker", "--config", w.box.Write("worker.toml", rule("near", "lead")+rule("far", "lead@laptop")))
	w.box.Write("doc", "by-send\n")

	// Neither a name of the box's own nor one that is spelled like the link's gets far.
	w.box.do("xfer up --name lead@laptop -- xfer send worker doc lookalike --kind task")
	w.box.arrived("worker", "lookalike", "lead@laptop", "unverified (links-name)")
	w.box.sh.Do(1, "xfer tell worker borrowed --name lead@laptop", "links-name")
	w.laptop.do("echo by-suffix | xfer tell worker@box suffix --file - --name lead@laptop")
	w.box.arrived("worker", "suffix", "lead@laptop@laptop", byLink)

	w.laptop.do("echo by-link | xfer tell worker@box real --file - --name lead")
	if r := w.box.arrived("worker", "real", "lead@laptop", byLink); r.Transport != "link" {
		t.Errorf("its transport is %q", r.Transport)
	}
	w.box.do("echo by-local | xfer tell worker local --file - --name lead")
	expect.Eventually(t, "both handlers", func() bool {
		return strings.Contains(w.box.Read("near"), "by-local") && strings.Contains(w.box.Read("far"), "by-link")
	})
	if all := w.box.Read("near") + w.box.Read("far"); strings.Count(all, `"body":"by-`) != 2 {
		t.Errorf("the handlers got:\n%s", all)
	}

	// ask means the link, send the literal name, and a reply goes where its Handoff came from.
	w.box.Up("lead@laptop")
	w.box.do("xfer tell lead@laptop told; xfer send lead@laptop doc sent --kind notification")
	w.laptop.arrived("lead", "told", "cli@box", byLink)
	if got := w.box.summaries("lead@laptop"); len(got) != 1 || got[0] != "sent" {
		t.Errorf("the local name has %q", got)
	}
	w.box.do("xfer reply " + w.box.Pending("worker")[0].ID + " doc to-lookalike --name worker")
	w.box.arrived("lead@laptop", "to-lookalike", "worker", "unverified (denied)")
}

func TestWhatTheFarEndDidNotVerifyClosesNothing(t *testing.T) {
	w := linked(t)
	w.laptop.Up("worker")
	w.box.Up("lead")
	id := w.box.id("xfer attach --name lead >/dev/null 2>&1; xfer ask worker@laptop Review")
	w.laptop.Write("doc", "")
	w.box.Write("doc", "")

	// This shell is not the worker, and only claims to be.
	w.laptop.do("xfer reply "+id+" doc forged --name worker", "unverified (unvouched)")
	w.box.arrived("lead", "forged", "worker@laptop", "unverified (unvouched)")
	// Nor is a verified name of the same spelling on the asker's own machine.
	w.box.do("xfer up --name worker -- xfer send lead doc namesake --kind notification --reply-to " + id)
	w.box.arrived("lead", "namesake", "worker", "verified (descendant)")
	w.box.awaitState(id, "delivered")
	w.laptop.do("xfer attach --name worker && xfer reply " + id + " Done")
	w.box.awaitState(id, "done")
}

func TestOnlyTheLinksOwnProcessIsBelieved(t *testing.T) {
	w := linked(t)
	w.box.Up("worker")
	frame := testbed.Notify("forged", "lead@laptop", "")
	for _, name := range []string{"laptop", "../links/laptop", "other"} {
		frame.Link = &wire.LinkWord{Name: name, Vouched: true}
		_, err := w.box.Call("worker", frame)
		expect.Error(t, err, "only the process that holds a link")
	}
	if got := w.box.summaries("worker"); len(got) > 0 {
		t.Errorf("the worker has %q", got)
	}
}

func TestALinkIsNotLentTheNameOfWhoeverStartedIt(t *testing.T) {
	w := linked(t)
	w.box.Up("lead")
	w.laptop.Up("worker")
	w.laptop.do("xfer link down box")
	up := w.laptop.Start(w.laptop.Command("up", "--name", "lead", "--", w.laptop.Binary, "link", "up", "box"))
	up.Await("the link is up")
	w.laptop.sh.Do(1, "xfer link up box", "is already held")

	w.box.Write("doc", "")
	id := w.laptop.id("xfer tell lead@box Hello --name other")
	w.box.do("xfer reply " + id + " doc claimed --name lead")
	w.laptop.arrived("other", "claimed", "lead@box", "unverified (unvouched)")
	w.box.do("xfer tell worker@laptop proven")
	w.laptop.arrived("worker", "proven", "cli@box", byLink)
	w.laptop.do("xfer link down box")
	if up.Wait() != 0 {
		t.Error(up.Output())
	}
}

// hold listens on a name as pi does, and returns the frames that it acks.
func hold(m machine, name, metadata string) <-chan wire.Frame {
	listener, err := net.Listen("unix", m.Dir.Socket(name))
	expect.OK(m.t, err)
	m.t.Cleanup(func() { listener.Close() })
	m.Write(".pi/xfer/"+name+".json", metadata)
	frames := make(chan wire.Frame, 10)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			line := make([]byte, 4096)
			n, _ := conn.Read(line)
			if f, _ := wire.ParseFrame(line[:n]); f.Type != "" {
				frames <- f
				_ = wire.Write(conn, wire.Answer{Type: wire.TypeAck, ID: f.ID, Outcome: handoff.Delivered})
			}
			conn.Close()
		}
	}()
	return frames
}

func TestThereIsNoOnwardHop(t *testing.T) {
	w := linked(t)
	w.laptop.Up("lead")
	imported, pi := hold(w.box, "imported", `{"xferName":"imported","via":"ssh"}`), hold(w.box, "pi", `{"xferName":"pi"}`)
	for _, name := range []string{"lead@laptop", "lead@mesh", "imported"} {
		w.laptop.sh.Do(1, "xfer tell "+name+"@box onward", "passes nothing on")
	}
	w.laptop.sh.Do(1, "xfer tell broker@box control", "reserved")
	if len(imported) > 0 || len(w.laptop.Pending("lead")) > 0 || strings.Contains(w.laptop.do("xfer list"), "imported") {
		t.Error("something went on")
	}

	gittest.New(t, w.laptop.Path("app"), gittest.Files{"a": "a\n"})
	w.laptop.sh.Do(1, "(cd app && xfer tell pi@box Patch --git)", "cannot apply a patch")
	w.laptop.do("echo for pi | xfer tell pi@box Hello --file -", "delivered")
	f := <-pi
	if document, _ := os.ReadFile(f.File); f.From != "cli@laptop" || !strings.HasSuffix(string(document), "for pi\n") {
		t.Errorf("pi got %+v and %q", f, document)
	}
}

func TestTheDocumentedKeyIsConfined(t *testing.T) {
	w := newWorld(t)
	page, err := os.ReadFile("../../../docs/trust.md")
	expect.OK(t, err)
	options := regexp.MustCompile(`(?m)^(restrict,command=".*") ssh-ed25519`).FindSubmatch(page)
	if options == nil {
		t.Fatal("docs/trust.md has no line for authorized_keys")
	}
	w.box.Write("authorized_keys", string(options[1])+" "+w.laptop.Read("key.pub"))
	w.box.Up("worker")
	w.box.Up("private")

	out := w.laptop.do(w.add+" --peer boss --far-dir "+w.box.Path("elsewhere"), "worker@box")
	w.laptop.do("xfer tell worker@box Hello")
	w.box.arrived("worker", "Hello", "cli@laptop", byLink)
	w.laptop.sh.Do(1, "xfer tell private@box Hello", "--allow")
	w.box.sh.Do(1, "xfer ask lead@laptop Hello --name other", "no reply could reach")
	w.laptop.sh.Do(1, "ssh -F ssh_config far touch "+w.box.Path("elsewhere"), "xfer-link 1")
	if _, err := os.Stat(w.box.Path("elsewhere")); err == nil || strings.Contains(out+w.laptop.do("xfer list --down"), "private") {
		t.Errorf("the key reaches too much: %v\n%s", err, out)
	}
}

func TestAllowLimitsTheEndThatConnects(t *testing.T) {
	w := newWorld(t)
	w.laptop.Up("lead")
	w.laptop.Up("private")
	w.laptop.do(w.add + " --allow lead")
	w.box.do("xfer tell lead@laptop Hello", "delivered")
	w.box.sh.Do(1, "xfer tell private@laptop Hello", "--allow")
}

func TestASecondMachineCannotTakeAConnectedName(t *testing.T) {
	w := linked(t)
	far := w.box.holder("laptop")
	w.laptop.sh.Do(1, strings.Replace(w.add, "add box", "add box2", 1), "another link is connected there as laptop", "--peer")
	if w.box.holder("laptop") != far {
		t.Error("the first link was dropped")
	}
}
