package link

import (
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
)

func TestAConversationWithAWorkerOnAnotherMachine(t *testing.T) {
	w := linked(t)
	w.box.Up("dev", "--agent", argv.Join(standin.Command()...))
	w.laptop.Write("task", "do tool Working\ndo await go\ndo say first\ndo use 100 10\n")
	w.laptop.Write("correction", "do say NEEDS INPUT: Which branch?\ndo use 20 2\n")
	id := w.laptop.id("xfer ask dev@box Work --file task")
	w.laptop.awaitState(id, "working")
	w.laptop.do("xfer tell dev@box Wait --file correction --re " + id)
	w.box.Write("go", "")
	w.laptop.sh.Do(5, "xfer wait "+id, "Which branch?")
	w.laptop.do("xfer tell dev@box 'do say on main' --re " + id)
	w.laptop.do("xfer wait --raw "+id, "on main")
	w.laptop.do("xfer tasks --closed --json", `"usage":{"input_tokens":120,"output_tokens":12}`)

	// The task ends on the box while the correction is on its way.
	late := w.laptop.id("xfer ask dev@box Work --file " + w.laptop.Write("late", "do tool Working\ndo await end\ndo say finished\n"))
	w.laptop.awaitState(late, "working")
	open := w.shut()
	w.laptop.do("xfer tell dev@box 'Use commander' --re " + late)
	w.box.Write("end", "")
	w.box.awaitState(late, "done")
	open()
	w.laptop.do("xfer tell dev@box Back")
	expect.Eventually(t, "the laptop to be told", func() bool {
		return strings.Contains(strings.Join(w.laptop.summaries("cli"), "\n"), `Nobody will read your message "Use commander"`)
	})
}

func TestAttachmentsCrossALinkUnchanged(t *testing.T) {
	w := linked(t)
	w.box.Up("dev", "--run", `sh -c 'cp "$XFER_ATTACHMENTS"/* "$XFER_OUT"'`)
	w.laptop.do("head -c 12582912 /dev/urandom >data && xfer ask dev@box Copy --attach data --wait 2m --save got && cmp data got/data")
}
