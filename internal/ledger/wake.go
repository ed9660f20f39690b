package ledger

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff/task"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// A Topic is a part of the ledger that a process can watch for changes. Each topic has an empty file, which writers
// touch. Watching the database itself would wake every daemon at every write.
type Topic string

// Tasks returns the topic of the tasks that name has asked or received.
func Tasks(name string) Topic { return Topic("tasks " + name) }

// Pool returns the topic of a group's tasks.
func Pool(group string) Topic { return Topic("pool " + group) }

func (tx *tx) wakeParties(t *task.Task) {
	for _, name := range localParties(t) {
		tx.topics[Tasks(name)] = true
	}
	if t.Group != "" {
		tx.topics[Pool(t.Group)] = true
	}
}

func (l *Ledger) topicPath(topic Topic) string { return l.Dir.Ledger(wakeFolder, hash(string(topic))) }

func (l *Ledger) wake(topic Topic) {
	_ = os.Chtimes(l.topicPath(topic), time.Now(), time.Now()) // There is no file if nobody has ever watched the topic.
}

// Watch is like [watch.Until], and also calls check when one of the topics changes.
func (l *Ledger) Watch(ctx context.Context, spec watch.Spec, topics []Topic, check func() (done bool, again time.Time, err error)) error {
	var files []string
	for _, topic := range topics {
		files = append(files, l.topicPath(topic))
	}
	create := func() (err error) {
		for _, file := range files {
			if !durable.Exists(file) {
				err = cmp.Or(err, durable.MkdirAll(filepath.Dir(file)), os.WriteFile(file, nil, 0o600))
			}
		}
		return err
	}
	if create() != nil { // Without write access, fall back to watching the database itself.
		files = []string{l.Path()}
	}
	spec.Files = slices.Concat(spec.Files, files)
	return watch.Until(ctx, spec, func() (bool, time.Time, error) {
		done, again, err := check()
		if slices.ContainsFunc(files, func(file string) bool { return !durable.Exists(file) }) && !done && err == nil {
			// Someone is deleting the folder. Give them a moment to finish before creating it again.
			if retry.Sleep(ctx, 500*time.Millisecond) {
				_ = create() // If this fails, the next check tries again.
			}
			again = time.Now()
		}
		return done, again, err
	})
}
