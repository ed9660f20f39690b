package mailbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable/watch"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// Pause keeps m's mail from waking its agent or running its handlers, until
// [Mailbox.Resume]. The mail is stored, and what is in hand goes on.
func (m *Mailbox) Pause() error {
	if holder := m.dir.Metadata(m.name); holder.Name != "" && !holder.Can(registry.CanTasks) && m.Running(m.address()) {
		return fmt.Errorf("%q is held by pi or by an older daemon, which cannot be paused; stop it, or start it again with this release", m.name)
	}
	if !m.dir.Known(m.name) {
		return errUnknownName(m.dir, m.name)
	}
	return m.dir.SetPaused(m.name, true)
}

// Resume ends a pause. The mail that was stored meanwhile then has its effect.
func (m *Mailbox) Resume() error {
	if !m.dir.Known(m.name) {
		return errUnknownName(m.dir, m.name)
	}
	return m.dir.SetPaused(m.name, false)
}

// Paused reports whether m is paused.
func (m *Mailbox) Paused() bool { return m.name != "" && m.dir.Paused(m.name) }

// AwaitResume returns once m is not paused, or with ctx's error. Whatever wakes
// an agent or runs a handler calls it before it looks at the mail, so that a pause
// only delays mail, where [Mailbox.Wakes] passes it over for good.
func (m *Mailbox) AwaitResume(ctx context.Context) error {
	spec := watch.Spec{Files: []string{m.dir.PauseFile(m.name)}, Poll: time.Second}
	return watch.Until(ctx, spec, func() (bool, time.Time, error) { return !m.Paused(), time.Time{}, nil })
}

// pauses describes the changes by which any of names is paused or resumed.
func pauses(dir registry.Dir, names ...string) watch.Spec {
	var folders, files []string
	for _, name := range names {
		folders, files = append(folders, dir.State(name)), append(files, dir.PauseFile(name))
	}
	return watch.Spec{Dirs: folders, Alone: true, Match: func(path string) bool { return slices.Contains(files, path) }}
}

func pauseNote(dir registry.Dir, name string) string {
	return fmt.Sprintf("%q is paused, so its mail is stored and waits for: %s", name, dir.Command("resume", name))
}

func errUnknownName(dir registry.Dir, name string) error {
	if near, ok := dir.Nearest(name); ok {
		return fmt.Errorf("the name %q is not known; did you mean %q?", name, near)
	}
	return fmt.Errorf("the name %q is not known, since no daemon or agent of ours has held it; see: %s", name, dir.Command("list", "--down"))
}
