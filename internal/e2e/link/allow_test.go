package link

import (
	"slices"
	"strings"
	"testing"
)

func TestTheFarEndCanOnlyAnswer(t *testing.T) {
	w := newWorld(t)
	w.laptop.Up("deploy")
	w.laptop.do(w.add)
	w.box.know("worker")
	id := w.laptop.id("xfer ask worker@box Review --name lead")

	for _, line := range []string{
		"ask deploy@laptop Run --name made-up", "tell lead@laptop Hello --name worker",
		"ask lead@laptop Run --name worker --re " + id, "tell deploy@laptop Run --name worker --re " + id, "tell lead@laptop Run --name other --re " + id,
	} {
		w.box.sh.Do(1, "xfer "+line, "--allow")
	}
	if names := w.box.do("xfer list --down"); strings.Contains(names, "@laptop") {
		t.Errorf("the far end sees:\n%s", names)
	}
	w.box.do("xfer reply " + id + " 'Which branch?' --status needs-input --name worker")
	w.laptop.do("xfer tell worker@box Main --name lead --re " + id)
	w.box.do("xfer reply " + id + " Fine --name worker")
	w.laptop.do("xfer wait --name lead "+id, "Fine")
	if got := append(w.laptop.summaries("lead"), w.laptop.summaries("deploy")...); !slices.Equal(got, []string{"Which branch?"}) {
		t.Errorf("these are pending: %q", got)
	}

	cancelled := w.laptop.id("xfer ask worker@box Again --name lead")
	w.box.awaitState(cancelled, "delivered")
	w.box.do("xfer cancel --force " + cancelled)
	w.laptop.awaitState(cancelled, "cancelled")

	w.laptop.do("xfer link add box --allow deploy")
	w.box.do("xfer list", "deploy@laptop")
	w.box.do("xfer ask deploy@laptop Run", "delivered")
	w.laptop.do("xfer wait --timeout 1ms "+w.laptop.id("xfer ask worker@box 'From a name that is not allowed'")+" || true", "delivered")
}

func TestStatusOfAFarName(t *testing.T) {
	w := linked(t)
	worker := w.box.Up("worker")
	w.laptop.do("xfer status worker@box", "running")
	w.laptop.do("xfer status worker@box --json", `"running":true`)
	w.laptop.sh.Do(1, "xfer down worker@box", "run this command on that machine")
	worker.Stop()
	w.laptop.sh.Do(1, "xfer status worker@box", "start it on its machine")
	w.laptop.sh.Do(1, "xfer status nobody@box", "no such name")
	w.laptop.do("xfer link down box")
	w.laptop.sh.Do(1, "xfer status worker@box", "the link box is down")
}
