package tasks

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

func TestInputThatWouldBeDroppedIsRefused(t *testing.T) {
	b := newBed(t)
	b.known("w")
	b.Write("a", "A\n")
	b.Write("b", "B\n")
	b.Write("project/go.mod", "module project\n")
	expect.OK(t, os.Chmod(b.Path("project"), 0o755))
	s := b.shell()
	id := ask(s, "w First")
	for line, want := range map[string]string{
		"ask w Read --file a --file b":                "cat FILE",
		"ask w Read --file a b":                       "cat FILE",
		"ask w Read <a":                               "--file -",
		"tell w Read --file b <a":                     "--file -",
		"ask w Fix --git false":                       "takes no value",
		"ask w Fix —wait 1s":                          "write --wait",
		"ask w Fix –git":                              "write --git",
		`ask w Fix --re ""`:                           "it is empty",
		`ask w Fix --name ""`:                         "it is empty",
		`ask w Fix --key ""`:                          "it is empty",
		`tasks --dir ""`:                              "it is empty",
		"ask w Fix --timeout 1s":                      "write --wait DUR",
		"wait " + id + " --wait 1s":                   "write --timeout DUR",
		"wait " + strings.ToUpper(id):                 "try: " + id,
		"wait " + id + " delivered":                   "ask -q",
		"wait '" + id + " delivered'":                 "ask -q",
		"tell w More --re " + id + " delivered":       "ask -q",
		"tell w Hello --name xfer-adapterd":           "reserved",
		"inbox take --name w --from @team":            "is a group",
		"inbox take --name w --from cli --from other": "takes one value",
		"up --dir project --check":                    "holds files, and none of ours",
		"tell w Hello --dir project":                  "holds files, and none of ours",
	} {
		s.Do(1, "xfer "+line, want)
	}
	b.wantPending("w", "First")
	if info, err := os.Stat(b.Path("project")); err != nil || info.Mode().Perm() != 0o755 {
		t.Errorf("the project's folder is now %v, %v", info.Mode(), err)
	}
}

func TestAPipeThatWouldBeDroppedIsRefused(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows whether a pipe was inherited")
	}
	b := newBed(t)
	b.known("w")
	cmd := b.Command("ask", "w", "Read")
	r, w, err := os.Pipe()
	expect.OK(t, err)
	defer r.Close()
	_, err = w.WriteString("a diff\n")
	expect.OK(t, errors.Join(err, w.Close()))
	cmd.Stdin = r
	b.ends(b.Start(cmd), 1, "--file -")
	b.wantPending("w")
}

func TestInputThatOnlyLooksWrongIsSent(t *testing.T) {
	b := newBed(t)
	b.known("w")
	b.Write("README", "text\n")
	b.Write("list", "one\ntwo\n")
	b.shell().Do(0, `while read n; do xfer ask w "$n" || exit; done <list &&
		cat list | while read n; do xfer ask w "piped $n" || exit; done &&
		xfer ask w -- README && xfer ask w -- -git —wait && xfer ask w Fix README --file list &&
		xfer ask w Soon --deadline 1d12h && xfer ask w Later --deadline 2999-01-31`)
	b.wantPending("w", "one", "two", "piped one", "piped two", "README", "-git —wait", "Fix README", "Soon", "Later")
}

func TestAKeyWithOtherContentIsAnError(t *testing.T) {
	b := newBed(t)
	b.known("w")
	s := b.shell()
	id := strings.TrimSpace(s.Do(0, "echo one | xfer ask w Build --key k --file - -q 2>/dev/null"))
	s.Do(0, "echo one | xfer ask w Build --key k --file - --deadline 1h", id)
	s.Do(1, "echo two | xfer ask w Build --key k --file -", "other content", id)
	s.Do(1, "echo one | xfer ask w Deploy --key k --file -", "other content")
	b.wantPending("w", "Build")
}

func TestRawPrintsEachAnswerInTheOrderOfTheIds(t *testing.T) {
	b := newBed(t)
	worker, s := b.agent("w"), b.shell()
	first, second := ask(s, "w One"), ask(s, "w Two")
	worker.Do(0, "echo second | xfer reply "+second+" Done --file -")
	if r := b.Try("", "wait", first, second, "--raw", "--timeout", "50ms"); r.Status != 3 || r.Stdout != "second\n" {
		t.Errorf("a wait that ran out gave %+v", r)
	}

	worker.Do(0, "xfer reply "+first+" Begun --status working")
	var stdout bytes.Buffer
	cmd := b.Command("wait", first, second, "--raw")
	cmd.Stdout = &stdout
	waiting := b.Start(cmd)
	waiting.Await("Begun")
	worker.Do(0, "xfer reply "+first+" first")
	if b.ends(waiting, 0); stdout.String() != "first\nsecond\n" {
		t.Errorf("it printed %q", stdout.String())
	}
}

func TestAShellsFollowUpsAreNoLoop(t *testing.T) {
	b := newBed(t)
	b.Up("worker", b.worker("true", "max_hops = 4")...)
	const rounds = `id=$(xfer ask worker Go -q); for n in 1 2 3 4; do
		xfer wait $id >/dev/null && id=$(xfer ask worker More --re $id -q) || exit; done`
	b.shell().Do(0, "("+rounds+")")
	b.shell().Do(1, "(export XFER_HOPS=0; "+rounds+")", "looks like a loop")
	b.agent("lead").Do(1, "("+rounds+")", "looks like a loop")
}

func TestAClosedTaskIsHandedToNobody(t *testing.T) {
	b := newBed(t)
	worker := b.agent("w")
	id := ask(b.shell(), "w Review")
	worker.Do(0, "xfer reply "+id+" /dev/null The long form takes nothing itself")
	b.wantPending("w")
	worker.Do(1, "xfer inbox restore "+id, "closed")
}

func TestTakeLeavesWhatAPipeDidNotRead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says what a closed pipe holds")
	}
	b := newBed(t)
	b.known("w")
	s := b.shell()
	s.Do(0, "for n in one two three four; do xfer tell w $n; done")
	s.Do(0, "xfer inbox take --name w | head -n 1", `"one"`)
	b.wantPending("w", "two", "three", "four")
	s.Do(0, "xfer inbox take --name w | { read -r a; read -r b; echo \"$b\"; }", `"three"`)
	b.wantPending("w", "four")
}
