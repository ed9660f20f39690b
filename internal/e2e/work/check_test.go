package work

import (
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/standin"
)

const failsWithoutFix = `check = ['sh', '-c', 'echo litter >report; test -e fixed || { echo "expected 1, got 2, with $TOKEN"; exit 1; }']` + "\nenv = { TOKEN = 'made-up-token' }\n"

func TestAFailedCheckFailsACommandAtOnce(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, failsWithoutFix)
	id := s.ask("Try", "echo run >>~/runs; echo n >new; echo my answer")
	expect.Contains(t, s.failure(id), "expected 1, got 2, with [secret]", "my answer")
	if got := s.run("apply", id); got != "added new" || s.bed.Read("runs") != "run\n" {
		t.Errorf("apply printed %q, after these runs: %q", got, s.bed.Read("runs"))
	}
	if got := s.run("apply", s.do("touch fixed", "--re", id)); got != "added fixed" {
		t.Errorf("apply printed %q", got)
	}
}

func TestACommandsOwnReplyDoesNotSkipTheCheck(t *testing.T) {
	s := newShop(t)
	s.up(s.Dir, failsWithoutFix)
	const id = `id=$(grep -o '"id":"[^"]*' "$XFER_RECORD" | head -1 | cut -d'"' -f4); `
	for _, script := range []string{"xfer reply $id ok; touch fixed; exit 1", "xfer reply $id ok", "xfer send cli ok --reply-to $id --kind notification"} {
		s.failure(s.ask("Try", id+script))
	}
	passed := s.do(id + "xfer reply $id 'My own words'; touch fixed")
	expect.Contains(t, s.run("wait", passed), `"summary":"My own words"`, `"path":"fixed"`)
}

func TestSetupAndCheckHaveTheTimeoutAndNeedNoCheckout(t *testing.T) {
	s := newShop(t)
	s.bed.Up("dev", "--config", s.bed.Write("dev.toml", `[handlers.work]
plugin = "shell"
timeout = "1s"
setup = ["sh", "-c", "test ! -e ~/app/broken || { echo no network; exit 3; }"]
check = ["sleep", "600"]
config = { command = "sh", reply = true, dir = "app" }`))
	expect.Contains(t, s.failure(s.ask("Break", "touch broken")), "the check (sleep 600) failed: it timed out after 1s")
	expect.Contains(t, s.failure(s.ask("Never runs", "touch ran")), "the setup", "no network")
	s.want(files{"ran": gittest.Gone})
}

func TestAnAgentIsToldOfAFailedCheckInItsSession(t *testing.T) {
	s := newShop(t)
	s.Commit(files{".gitignore": "pid\ncalls\nsession-*\n"}) // These are the stand-in's own notes.
	// The stand-in does what any line of its prompt says, and so what the check prints.
	s.bed.Write("check", "echo run >>~/checks; test ! -e red && test -e fixed && exit; echo do write fixed; echo do recall; exit 1")
	s.bed.Up("dev", "--agent", argv.Join(standin.Command()...), "--git", s.Dir, "--check", "sh "+s.bed.Path("check"))

	mended := s.do("do write first\ndo say My first answer")
	expect.Contains(t, s.answer(mended), "do write first", "its check has failed")
	if got := s.run("apply", mended); got != "added first\nadded fixed" {
		t.Errorf("apply printed %q", got)
	}
	s.bed.Write("checks", "")
	red := s.ask("Stay red", "do write red\ndo say Done")
	if expect.Contains(t, s.failure(red), "the check", `"path":"red"`); s.bed.Read("checks") != "run\nrun\nrun\n" {
		t.Errorf("the checks were %q, want three", s.bed.Read("checks"))
	}
}
