package work

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
)

var rounds = flag.Int("rounds", 8, "how many tasks TestKills lands")

// TestKills kills the daemon and land at random moments. Each task adds two files, and the
// check passes only if it has both.
func TestKills(t *testing.T) {
	s := newShop(t)
	s.bed.Write("check", `[ "$(ls | grep -c '^a')" = "$(ls | grep -c '^b')" ] && git write-tree >>~/passed`)
	check := "sh " + s.bed.Path("check")
	// A kill comes within the time that the step took when it was last left alone.
	within := func(limit time.Duration) { time.Sleep(rand.N(limit)) }
	dev := s.up(s.Dir, "")
	var working, landing time.Duration
	var ids []string
	kills := 0
	for i := range *rounds {
		began := time.Now()
		id := s.ask(fmt.Sprint("Task ", i), fmt.Sprintf("echo %d >a%[1]d; git add .; git commit -qm wip || true; echo %[1]d >b%[1]d", i))
		for n := 0; i > 0 && n < 2; n, kills = n+1, kills+1 {
			within(working)
			dev.Kill()
			dev = s.up(s.Dir, "")
		}
		s.answer(id)
		ids, working = append(ids, id), cmp.Or(working, time.Since(began))

		began = time.Now()
		for n := 0; i > 0 && n < 3; n, kills = n+1, kills+1 {
			land := s.bed.Start(s.command("land", id, "--check", check))
			within(landing)
			land.Kill()
		}
		s.run("land", id, "--check", check)
		landing = cmp.Or(landing, time.Since(began))
		if status := s.Git("status", "--short"); status != "" {
			t.Fatalf("after task %d: %s", i, status)
		}
	}
	subjects := []string{"work"}
	for i, id := range ids {
		subjects = append(subjects, fmt.Sprint("Task ", i))
		commit := fmt.Sprint("HEAD~", len(ids)-1-i)
		expect.Contains(t, s.bed.Read("passed"), s.Git("rev-parse", commit+"^{tree}"))
		expect.Contains(t, s.Git("show", "--name-only", commit), "Task: "+id, fmt.Sprintf("a%d\nb%[1]d", i))
	}
	s.wantLog(subjects...)
	s.Git("fsck", "--no-dangling")
	t.Logf("%d tasks landed through %d kills", len(ids), kills)
}
