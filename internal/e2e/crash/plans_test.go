package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// A planTrial is a [taskTrial] whose tasks wait for each other, and are retried.
type planTrial struct {
	*taskTrial
	// after has the prerequisites of each job, by its summary, which is also its document.
	after map[string][]string
	// cancelled has the tasks whose cancel was acked.
	cancelled []string
}

// planWorker answers with its document, and logs that with the answers that it was given.
const planWorker = `job=$(cat)
echo "$job" $(cat "$XFER_ANSWERS") >>runs
echo "$job"
`

func TestPlansCrash(t *testing.T) {
	c := &planTrial{taskTrial: newTaskTrial(t), after: map[string][]string{}}
	config := c.Write("worker.toml", strings.Replace(workerConfig, `"cat"`, `"sh `+c.Write("worker.sh", planWorker)+`"`, 1))
	names, daemons := []string{"handler", "member"}, map[string]*testbed.Process{}
	for _, name := range names {
		daemons[name] = c.Up(name, "--config", config)
	}
	c.Up("person").Stop()
	c.Run("group", "add", "g", "handler", "member")
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	load.Go(func() { c.plan(ctx, rand.New(rand.NewPCG(*seed, 1))) })
	load.Go(func() { c.work(ctx) })
	random := rand.New(rand.NewPCG(*seed, 9))
	for total := 0; total < *kills; {
		time.Sleep(time.Duration(random.IntN(200_000)) * time.Microsecond)
		if random.IntN(3) > 0 {
			total += c.killCommand()
			continue
		}
		name := names[random.IntN(len(names))]
		daemons[name].Kill()
		daemons[name] = c.Start(c.Command("up", name, "--config", config))
		total += c.count("daemon")
	}
	stop()
	load.Wait()
	expect.Eventually(t, "every task to close", func() bool {
		c.run("", "inbox", "take", "--name", "person")
		c.answerOwed()
		return c.Run("tasks", "--everyone") == ""
	})
	c.check()
}

func (c *planTrial) plan(ctx context.Context, random *rand.Rand) {
	var ids []string
	for n := 0; ctx.Err() == nil; n++ {
		job := fmt.Sprint("job", n)
		args := []string{"ask", []string{"handler", "@g", "person"}[random.IntN(3)], job, "--file", "-", "-q"}
		for range min(len(ids), random.IntN(3)) {
			id := ids[max(0, len(ids)-1-random.IntN(3))]
			args, c.after[job] = append(args, "--after", id), append(c.after[job], c.asked[id])
		}
		id, ok := c.run(job, args...)
		if !ok {
			continue
		}
		c.asked[id], ids = job, append(ids, id)
		switch random.IntN(6) {
		case 0:
			id = ids[max(0, len(ids)-1-random.IntN(4))]
			if _, ok := c.run("", "cancel", id); ok {
				c.cancelled = append(c.cancelled, id)
			}
		case 1, 2:
			c.run("", "retry", ids[max(0, len(ids)-1-random.IntN(4))])
		}
	}
}

// check holds what ran, and how each task ended, against what was asked.
func (c *planTrial) check() {
	book := upgrade.Open(c.Dir)
	rows, err := book.List(ledger.Query{Closed: true})
	expect.OK(c.t, errors.Join(err, book.Check()))
	runs := 0
	for line := range strings.Lines(c.Read("runs")) {
		words := strings.Fields(line)
		if runs++; len(words) > 0 && slices.ContainsFunc(c.after[words[0]], func(job string) bool { return !slices.Contains(words[1:], job) }) {
			c.t.Errorf("%q ran without the answers of %q", line, c.after[words[0]])
		}
	}
	byID, states := map[string]ledger.Row{}, map[task.State]int{}
	for _, r := range rows {
		byID[r.ID] = r
		delete(c.asked, r.ID)
	}
	for _, r := range rows {
		states[r.State]++
		mended := !slices.ContainsFunc(r.After, func(id string) bool { return byID[id].State != task.Done })
		if (!r.Blocked && !mended) || (r.FailedBy != "" && r.RetriedAs == "" && mended) {
			c.t.Errorf("%+v does not agree with its prerequisites", r)
		}
		for _, name := range []string{"handler", "member", "person"} {
			if e, _ := book.Record(r.ID, r.From, name); e != nil && r.Blocked {
				c.t.Errorf("%+v ended while it was held, and reached %s", r, name)
			}
		}
		if r.State == task.Failed && r.FailedBy == "" && !strings.Contains(r.Note, "its asker stopped") {
			c.t.Errorf("a task ended as %+v", r)
		}
	}
	for _, id := range c.cancelled {
		if byID[id].State != task.Cancelled {
			c.t.Errorf("a cancelled task ended as %+v", byID[id])
		}
	}
	if len(c.asked) > 0 || states[task.Done] == 0 {
		c.t.Errorf("%d acked tasks were lost, and %d are done", len(c.asked), states[task.Done])
	}
	c.t.Logf("seed %d: killed %v; %d runs; the tasks ended as %v", *seed, c.killed, runs, states)
}
