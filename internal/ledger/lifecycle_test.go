package ledger

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

var (
	lead, worker = handoff.Address{Name: "lead"}, handoff.Address{Name: "worker"}
	crew         = handoff.Address{Name: "crew", Group: true}
	epoch        = time.Unix(1e9, 0)
)

// nothingToImport is the Importer of a new directory.
type nothingToImport struct{ l *Ledger }

func (nothingToImport) Import(*Builder) error { return nil }
func (n nothingToImport) Commit(string) error { return n.l.Dir.MarkLedger(n.l.FS) }
func (nothingToImport) Retire() error         { return nil }

func newLedger(t *testing.T) *Ledger {
	l := Open(registry.Dir(testbed.ShortDir(t)), nil)
	l.Importer = nothingToImport{l}
	_, err := l.Dir.EditGroup("crew", func([]string) []string { return []string{"a", "b", "c", "d"} })
	expect.OK(t, err)
	return l
}

// play applies one word of a story to t. The nth word happens at second n, or 100 seconds
// later if it begins with "late-". The deadline is at second 100, and a lease is 2 seconds.
// In "b/reply:done", b is the sender.
func (tx *tx) play(t *task.Task, word string, n int) {
	word, late := strings.CutPrefix(word, "late-")
	if tx.now = epoch.Add(time.Duration(n) * time.Second); late {
		tx.now = tx.now.Add(100 * time.Second)
	}
	m := task.Message{ID: fmt.Sprint(n), From: worker, To: t.From, At: tx.now}
	if sender, rest, ok := strings.Cut(word, "/"); ok {
		m.From.Name, word = sender, rest
	}
	switch verb, arg, _ := strings.Cut(word, ":"); verb {
	case "ask", "pool":
		if t.Request = (task.Request{To: worker, Verb: task.Ask, Deadline: epoch.Add(100 * time.Second)}); verb == "pool" {
			t.To, t.Group, t.Lease = crew, crew.Name, 2*time.Second
		}
		tx.add(t, tx.now)
	case "deliver":
		tx.markDelivered(t, task.Place{}, tx.now)
	case "take":
		tx.take(t)
	case "reply":
		m.Status = task.State(arg)
		tx.applyMessage(t, m)
	case "answer":
		m.From, m.To = t.From, handoff.Address{Name: arg}
		tx.applyMessage(t, m)
	case "cancel":
		tx.cancel(t, handoff.Label{Name: "lead"}, "")
	case "end":
		tx.end(t, task.State(arg), "")
	case "asker-ended", "receiver-ended":
		tx.endAsPeerDid(t, task.State(arg), "", handoff.Label{}, verb == "asker-ended")
	case "tick":
		tx.checkTime(t)
	case "lease":
		tx.lease(t, arg)
	case "down", "up":
		tx.checkMember(t, verb == "down", tx.now)
	case "announce":
		t.Unannounced = false
		tx.update(t)
	default:
		panic(word)
	}
}

// tell plays a story about a new task. It fails the test if repeating a word changes the task.
func tell(t *testing.T, l *Ledger, story string) task.Task {
	got := &task.Task{Key: task.Key{ID: handoff.NewID(), From: lead}}
	expect.OK(t, l.write(func(tx *tx) {
		for n, word := range strings.Fields(story) {
			tx.play(got, word, n)
			once := *tx.task(got.Key)
			if *got = once; n > 0 {
				tx.play(got, word, n)
			}
			if *got = *tx.task(got.Key); !reflect.DeepEqual(*got, once) {
				t.Errorf("%s: repeating %s changes the task", story, word)
			}
		}
	}))
	return *got
}

func TestTheLifeOfATask(t *testing.T) {
	l := newLedger(t)
	for story, want := range map[string]string{
		"ask":                               "queued",
		"ask deliver":                       "delivered",
		"ask take deliver":                  "taken",
		"ask deliver reply:working take":    "working",
		"ask reply:done deliver":            "done",
		"ask take reply:failed":             "failed",
		"ask take reply:declined":           "declined",
		"ask take reply:cancelled reply:so": "taken",

		"ask take reply:needs-input":                                 "needs-input",
		"ask take reply:needs-input answer:worker":                   "working",
		"ask take reply:needs-input answer:other reply":              "needs-input",
		"ask take reply:needs-input answer:worker reply:needs-input": "needs-input",
		"ask take reply:needs-input reply:done":                      "done",

		"ask reply:done reply:failed":                "done",
		"ask reply:done reply:working answer:worker": "done",
		"ask reply:done cancel end:expired":          "done",
		"ask deliver cancel reply:done":              "cancelled, withdrawn",
		"ask take late-reply:done":                   "expired, withdrawn",
		"ask take late-cancel":                       "expired, withdrawn",
		"ask take late-tick":                         "expired, withdrawn",
		"ask reply:done late-tick":                   "done",
		"ask end:failed deliver":                     "failed, withdrawn",
		"ask take end:done":                          "done",

		"ask reply:done asker-ended:cancelled": "cancelled, withdrawn",
		"ask cancel receiver-ended:failed":     "cancelled, withdrawn",
		"ask take receiver-ended:failed":       "failed, withdrawn",

		"pool down down reply:done":                         "queued with @crew",
		"pool lease:lead":                                   "queued with @crew",
		"pool lease:a lease:b":                              "queued with a",
		"pool lease:a deliver take a/reply:done":            "done with a",
		"pool lease:a take b/reply:done b/reply:declined":   "taken with a",
		"pool lease:a a/reply:failed":                       "failed with a",
		"pool cancel lease:a":                               "cancelled with @crew, withdrawn",
		"pool late-lease:a tick":                            "queued with @crew",
		"pool lease:a a/reply:done down tick down":          "done with a",
		"pool lease:a take a/reply:declined":                "queued with @crew",
		"pool lease:a a/reply:declined lease:b":             "queued with @crew",
		"pool lease:a a/reply:declined announce lease:a":    "queued with @crew",
		"pool lease:a a/reply:declined announce lease:b":    "queued with b",
		"pool lease:a take down down":                       "taken with a",
		"pool lease:a take down tick down":                  "queued with @crew",
		"pool lease:a take down up down":                    "taken with a",
		"pool lease:a down tick down announce lease:a":      "queued with a",
		"pool lease:a down tick down announce a/reply:done": "queued with @crew",

		"pool lease:a a/reply:declined announce lease:b b/reply:declined announce lease:c c/reply:done":   "done with c",
		"pool lease:a a/reply:declined announce lease:b b/reply:declined announce lease:c down tick down": "failed with @crew, withdrawn",
	} {
		ended := tell(t, l, story)
		got := string(ended.State)
		if ended.Group != "" {
			got += " with " + ended.To.String()
		}
		if ended.Withdrawn() {
			got += ", withdrawn"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", story, got, want)
		}
	}
}

func TestACopyIsCancelledOnceItsLeaseIsLost(t *testing.T) {
	pooled := tell(t, newLedger(t), "pool lease:a take down tick down announce lease:a deliver")
	if old := pooled.Copy("a", 1); !old.Withdrawn() || !old.Begun {
		t.Errorf("the first copy is %+v", old)
	}
	if present := pooled.Copy("a", 2); present.State != task.Delivered || present.Begun {
		t.Errorf("the second copy is %+v", present)
	}
	if other := pooled.Copy("b", 2); !other.Withdrawn() {
		t.Errorf("another member's copy is %+v", other)
	}
}

func TestAKeyIsNotReusedIfItsTaskMayBeRunning(t *testing.T) {
	for name, to := range map[string]handoff.Address{"taken here": worker, "on another machine": {Name: "worker", Route: handoff.Mesh}} {
		l := newLedger(t)
		ask := func() (*Send, *task.Task, error) {
			asked := &task.Task{Key: task.Key{ID: handoff.NewID(), From: lead}, Request: task.Request{To: to, Verb: task.Ask, OnceKey: "key"}}
			send, err := l.RecordSend(new(Mail), asked, false)
			return send, asked, err
		}
		send, asked, err := ask()
		expect.OK(t, err)
		if to.Here() {
			_, err = l.change(asked.Key, (*tx).take)
		}
		expect.OK(t, errors.Join(err, send.Failed(errors.New("no ack"), true)))
		send.Release()
		if _, _, err := ask(); !errors.As(err, new(*RepeatError)) {
			t.Errorf("%s: a repeat gives %v", name, err)
		}
	}
}
