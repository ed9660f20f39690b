package patches

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
)

func TestATaskThatStaysOpenForWeeksKeepsItsStartingPoint(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	worker.Write(files{"private": "p\n"})
	lead.Write(files{"main.go": "two\n"})
	slow := lead.run("ask", "worker", "Fix it", "--git", "-q")
	worker.run("apply", slow)

	then := time.Now().AddDate(0, 0, -20)
	expect.OK(t, filepath.WalkDir(string(b.Dir), func(path string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, os.Chtimes(path, then, then))
	}))
	worker.run("apply", lead.run("ask", "worker", "And this", "--git", "-q"))
	worker.Write(files{"main.go": "fixed\n"})
	if sent := worker.try("reply", slow, "Fixed", "--git"); !strings.Contains(sent.Stderr, "main.go") || strings.Contains(sent.Stderr, "private") {
		t.Errorf("the reply has: %+v", sent)
	}
}

func TestTheNextApplyClearsWhatAKilledOneLeft(t *testing.T) {
	t.Parallel()
	b, lead, worker := setUp(t)
	b.Up("worker").Stop()
	many := files{}
	for i := range 40 {
		many[fmt.Sprint("file", i)] = strings.Repeat(fmt.Sprintln(i), 100_000)
	}
	lead.Write(many)
	id := lead.run("ask", "worker", "Fix it", "--git", "-q")
	litter := func() []string { found, _ := filepath.Glob(worker.Dir + "/.xfer-*"); return found }

	// The file exists only for moments, so apply is stopped again and again until it is caught with one.
	expect.Eventually(t, "apply to be killed while it writes a file", func() bool {
		worker.Git("clean", "-fdq")
		cmd := b.Command("apply", id, "--name", "worker")
		cmd.Dir = worker.Dir
		apply := b.Start(cmd)
		for len(litter()) == 0 && apply.Output() == "" {
			runtime.Gosched()
		}
		apply.Kill()
		return len(litter()) > 0
	})
	worker.run("apply", id)
	gittest.Same(t, worker.Tree(), lead.Tree())
}
