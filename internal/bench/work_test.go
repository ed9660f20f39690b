//go:build linux

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A largeRepo has 20,000 files in 200 folders, and a worker that runs each task's document.
type largeRepo struct {
	*testbed.Bed
	b   *testing.B
	app *gittest.Repo
}

func newLargeRepo(b *testing.B, flags ...string) largeRepo {
	bed, files := testbed.New(b), gittest.Files{}
	for i := range 20_000 {
		files[fmt.Sprintf("pkg%d/file%d.go", i%200, i)] = fmt.Sprintln(i) + document(1024)
	}
	bed.Write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n[gc]\nauto = 0\n")
	app := gittest.New(b, bed.Path("app"), gittest.Files{"README": "r\n"}, "--initial-branch=main")
	app.Git("config", "gc.auto", "0")
	app.Commit(files)
	app.Git("gc", "-q")
	bed.Up("dev", append([]string{"--run", "sh", "--git", app.Dir}, flags...)...)
	return largeRepo{bed, b, app}
}

// sh runs a line in the user's checkout.
func (r largeRepo) sh(line string) string {
	cmd := r.Program("sh", "-ec", line)
	cmd.Dir = r.app.Dir
	out, err := cmd.Output()
	if err != nil {
		r.b.Fatalf("%s: %v\n%s", line, err, out)
	}
	return strings.TrimSpace(string(out))
}

// edit returns a script that changes three files and adds one, and differs each time.
func edit() string {
	return fmt.Sprintf("for n in 1 2 3; do echo %d >>pkg$n/file$((%[1]d %% 100 * 200 + n)).go; done; echo %[1]d >new%[1]d", lastID.Add(1))
}

// BenchmarkWork compares a task in a warm checkout, and landing it, with the same steps in
// plain git. The goal for each is at most 2.
func BenchmarkWork(b *testing.B) {
	r := newLargeRepo(b)
	r.sh("git worktree add -q --detach ../worker; git worktree add -q --detach ../lander")
	var id string
	measures := []func() float64{
		timed(func() {
			id = r.sh("id=$(echo '" + edit() + "' | xfer ask dev Edit --file - -q); xfer wait $id >/dev/null; echo $id")
		}),
		timed(func() { r.sh("xfer land " + id + " --check true") }),
		timed(func() {
			r.sh("cd ../worker; git reset -q --hard main; git clean -qffd; " + edit() + "; git add -A; git commit -qm work; git branch -f work")
		}),
		timed(func() {
			r.sh("cd ../lander; git reset -q --hard main; git clean -qffd; git merge -q --squash work; git commit -qm landed; git -C ../app merge -q --ff-only $(git rev-parse HEAD)")
		}),
	}
	interleave(3, measures...) // This makes the checkouts, and lets their files age past git's one-second doubt.
	m := interleave(15, measures...)
	compare(b, "task", "ms", m[0], m[2])
	compare(b, "land", "ms", m[1], m[3])
}

// BenchmarkJobs compares eight tasks that each sleep for 5 s with one. The goal is at most 1.5,
// once the checkouts exist.
func BenchmarkJobs(b *testing.B) {
	r := newLargeRepo(b, "--jobs", "8")
	tasks := func(count int) func() float64 {
		return timed(func() {
			r.sh(fmt.Sprintf("xfer wait $(for i in $(seq %d); do echo sleep 5 | xfer ask dev Sleep --file - -q; done)", count))
		})
	}
	first := tasks(8)()
	m := interleave(3, tasks(8), tasks(1))
	compare(b, "warm", "ms", m[0], m[1])
	compare(b, "first use", "ms", first, m[1])
}
