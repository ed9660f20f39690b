package label

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// attached returns a new shell that is attached to name.
func (b bed) attached(name string) *shell {
	b.t.Helper()
	s := b.shell()
	s.run(0, "xfer attach --name "+name)
	return s
}

// confirmed has s send a Handoff that the holder must vouch for, and checks
// the answer. A busy machine can miss the callback's time limit, so it sends
// again after no-answer.
func (b bed) confirmed(s *shell, args, label string) {
	b.t.Helper()
	for range 20 {
		summary := fmt.Sprint("try-", s.PID(), "-", len(s.Output()))
		if !strings.Contains(s.run(0, "tell w "+summary+" "+args), "no-answer") {
			b.arrived("w", summary, label)
			return
		}
	}
	b.t.Fatal("the holder never answered")
}

func TestAttach(t *testing.T) {
	b := newBed(t)
	b.Up("w")
	lead := b.Up("lead")
	first, second := b.shell(), b.shell()

	first.run(1, "xfer whoami", "attach --name NAME")
	first.run(1, "xfer inbox list", "multiple adapter daemons")
	first.run(1, "xfer attach --name nobody", "up --name nobody")
	first.run(1, "xfer attach --name lead --pid 1", "pid 1 ")
	first.run(1, fmt.Sprint("xfer attach --name lead --pid ", second.PID()), "nor one of its ancestors")
	first.run(0, "xfer attach --name lead")
	first.run(0, "xfer whoami", "lead  verified (callback)")
	first.run(0, "xfer status --json", `"name":"lead"`, fmt.Sprintf(`"attached":{"pid":%d,`, first.PID()))
	b.confirmed(first, "", "verified (callback)")

	second.run(1, "xfer attach --name lead", "already attached")
	second.run(1, "xfer detach --name lead", "only pid")
	b.confirmed(second, "--from lead", "unverified (denied)")

	lead.Kill()
	b.Up("lead")
	b.confirmed(first, "", "verified (callback)")

	first.run(0, "xfer detach")
	b.confirmed(first, "--from lead", "unverified (denied)")
	second.run(0, "xfer attach --name lead")
	second.Stdin.Close()
	second.Wait()
	first.run(0, "xfer attach --name lead")
}

func TestStoppedHolderGivesNoAnswer(t *testing.T) {
	b := newBed(t)
	b.Up("w")
	b.pause(b.Up("lead"))
	_, err := b.Call("w", testbed.Notify("1", "lead", ""))
	b.must(err)
	b.arrived("w", "about 1", "unverified (no-answer)")
}

func TestDaemonsConfirmEachOtherAtOnce(t *testing.T) {
	b := newBed(t)
	b.Up("a")
	b.Up("b")
	shells := map[string]*shell{"b": b.attached("a"), "a": b.attached("b")}
	for target, s := range shells {
		s.run(0, "for i in 1 2 3 4 5 6; do tell "+target+" $i & done")
	}
	for target, s := range shells {
		s.run(0, "wait")
		labels := map[string]int{}
		for _, r := range b.Pending(target) {
			labels[r.Sender.String()]++
		}
		if verified := labels["verified (callback)"]; verified == 0 || verified+labels["unverified (no-answer)"] != 6 {
			t.Errorf("%s got %v", target, labels)
		}
	}
}
