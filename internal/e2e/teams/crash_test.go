package teams

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger"
	"github.com/xferadapterd/xfer-adapterd/internal/ledger/upgrade"
	"github.com/xferadapterd/xfer-adapterd/internal/store"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// The seed fixes the victims and their absences, though not the scheduler. A long run:
//
//	go test ./internal/e2e/teams -run Crash -v -timeout 1h -tasks 1000 -seed 7
var (
	seed  = flag.Uint64("seed", 1, "chooses the victims")
	tasks = flag.Int("tasks", 50, "how many tasks the crash run asks")
)

const (
	lease = 50 * time.Millisecond
	// Each member's handler posts its task to the test, and replies with the answer.
	crashConfig = "[handlers.job]\nplugin = 'webhook'\nconsume = true\nkinds = 'task'\ntimeout = '10m'\nbackoff = '1ms'\nmax_attempts = 10000\n" +
		"config = { url = '%s/%s', reply = true }\n"
)

var members = []string{"m1", "m2", "m3", "m4", "m5"}

// A trial is a pool whose members are killed at random. A life is one run of one
// member's daemon.
type trial struct {
	bed
	random  *rand.Rand
	url     string
	daemons map[string]*testbed.Process
	begun   chan struct{} // has a value when a handler has begun
	kills   int

	mu       sync.Mutex
	lives    map[string]string   // of each member that runs
	workedOn map[string][]string // the lives that have begun each task
}

func TestCrash(t *testing.T) {
	c := &trial{
		bed: bed{testbed.NewRaced(t), t}, random: rand.New(rand.NewPCG(*seed, 0)), daemons: map[string]*testbed.Process{},
		begun: make(chan struct{}, 1), lives: map[string]string{}, workedOn: map[string][]string{},
	}
	server := httptest.NewServer(http.HandlerFunc(c.work))
	t.Cleanup(server.Close)
	c.url = server.URL
	for _, name := range members {
		c.start(name)
		c.daemons[name].Await("inbox: ")
	}
	c.group(members...)

	// The asks go on beside the kills, and the wait ends when every task has closed.
	asker := c.Start(c.Program("sh", "-c", fmt.Sprintf(
		`for n in $(seq %d); do xfer ask @g "Task $n" --lease %v -q >>ids 2>>errors || exit; done; echo asked`, *tasks, lease)))
	c.killUntilAllHaveClosed()
	if asker.Wait() != 0 {
		t.Fatalf("an ask failed:\n%s", c.Read("errors"))
	}
	for _, name := range members {
		c.daemons[name].Await("inbox: ")
	}
	c.check(strings.Fields(c.Read("ids")))
}

func (c *trial) start(name string) {
	life := fmt.Sprint(name, "-", c.kills, "-", c.random.Uint32())
	c.mu.Lock()
	c.lives[name] = life
	c.mu.Unlock()
	c.daemons[name] = c.Start(c.Command("up", "--name", name, "--config", c.Write(life+".toml", fmt.Sprintf(crashConfig, c.url, life))))
}

func (c *trial) kill(name string) {
	c.mu.Lock()
	delete(c.lives, name)
	c.mu.Unlock()
	c.daemons[name].Kill()
	c.kills++
}

// work is every member's handler. No member here declines, so a task that one has
// begun may come to another only once the first has been killed.
func (c *trial) work(w http.ResponseWriter, r *http.Request) {
	var record store.Record
	if json.NewDecoder(r.Body).Decode(&record) != nil {
		return // its sender was killed
	}
	life := r.URL.Path[1:]
	c.mu.Lock()
	for name, other := range c.lives {
		if c.lives[record.To] == life && name != record.To && slices.Contains(c.workedOn[record.ID], other) {
			c.t.Errorf("%s and %s both run, and both hold %s", name, record.To, record.ID)
		}
	}
	c.workedOn[record.ID] = append(c.workedOn[record.ID], life)
	c.mu.Unlock()
	select {
	case c.begun <- struct{}{}:
	default:
	}
	time.Sleep(rand.N(2 * lease)) // the work
	fmt.Fprint(w, "by ", record.To)
}

// killUntilAllHaveClosed kills a member for about every third task that is begun.
// Some are back within the lease, and some are not. It reads no task, so that only
// the members move the pool along.
func (c *trial) killUntilAllHaveClosed() {
	back := make(chan string, len(members))
	var down []string
	answered, from := map[string]bool{}, store.Pos{}
	for progress := time.Now(); len(answered) < *tasks || len(down) > 0; {
		select {
		case name := <-back:
			down = slices.DeleteFunc(down, func(other string) bool { return other == name })
			c.start(name)
		case <-c.begun:
			progress = time.Now()
			if name := members[c.random.IntN(len(members))]; c.random.IntN(3) == 0 && !slices.Contains(down, name) {
				time.Sleep(time.Duration(c.random.Int64N(int64(lease))))
				c.kill(name)
				down = append(down, name)
				time.AfterFunc(time.Duration(c.random.Int64N(int64(3*lease))), func() { back <- name })
			}
		case <-time.After(lease):
			var err error
			from, err = store.Open(c.Dir.Inbox("cli")).Walk(from, func(e *store.Entry) error {
				answered[e.ReplyTo] = true
				return nil
			})
			expect.OK(c.t, err)
			if time.Since(progress) > time.Minute {
				c.t.Fatalf("the pool has stalled:\n%s%s", c.Run("tasks", "--everyone"), c.Read("errors"))
			}
		}
	}
}

func (c *trial) check(ids []string) {
	t := c.t
	printed := map[string]int{}
	for _, r := range rows[store.Record](t, c.Try("", append([]string{"wait", "--timeout", "1m"}, ids...)...).Stdout) {
		printed[r.ReplyTo]++
	}
	received := map[string]int{}
	_, err := store.Open(c.Dir.Inbox("cli")).Walk(store.Pos{}, func(e *store.Entry) error {
		received[e.ReplyTo]++
		return nil
	})
	expect.OK(t, err)

	book := upgrade.Open(c.Dir)
	var failed, lapsed, late int
	for _, id := range ids {
		end, err := book.Get(task.Key{ID: id, From: handoff.Address{Name: "cli"}})
		expect.OK(t, err)
		done := end.State == task.Done && end.Answer.From == end.To
		if !done && (end.State != task.Failed || len(end.Lost) != task.MaxTurns) {
			t.Errorf("%s ended as %+v", id, end)
		}
		// Only a member that has lost the task can send a reply that does not count.
		if printed[id] != 1 || received[id] > 1+len(end.Lost) {
			t.Errorf("%s lost %d leases, got %d answers, and wait printed %d", id, len(end.Lost), received[id], printed[id])
		}
		if lapsed, late = lapsed+len(end.Lost), late+received[id]-1; !done {
			failed++
		}
	}
	changes, err := book.ChangesAfter(0)
	expect.OK(t, errors.Join(err, book.Check()))
	c.checkOneAtATime(changes)
	t.Logf("seed %d: %d tasks and %d kills; %d leases lapsed, %d replies came too late, and %d tasks failed after %d turns",
		*seed, len(ids), c.kills, lapsed, late, failed, task.MaxTurns)
}

// checkOneAtATime fails if a member got a task while it owed another, or if a task was closed twice.
func (c *trial) checkOneAtATime(changes []ledger.Change) {
	owed, closed := map[handoff.Address]string{}, map[string]bool{}
	for _, change := range changes {
		if closed[change.ID] {
			c.t.Errorf("%s became %s after it was closed", change.ID, change.State)
		}
		closed[change.ID] = change.State.Closed()
		maps.DeleteFunc(owed, func(_ handoff.Address, id string) bool { return id == change.ID })
		if change.State.Closed() || change.To.Group {
			continue
		}
		if other := owed[change.To]; other != "" {
			c.t.Errorf("%s got %s while it owed %s", change.To, change.ID, other)
		}
		owed[change.To] = change.ID
	}
}
