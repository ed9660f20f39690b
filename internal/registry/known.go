package registry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

const settingsFile = "settings.json"

// Shell is the name that a command borrows if it is given none. It means only "some process of this user". The
// name is always known, so that an agent can always send a question to the user.
const Shell = "cli"

// Settings are saved by a name's holder, for the commands that act for the name while it is down. A zero limit
// means the default.
type Settings struct {
	// Name is empty if no holder has saved settings.
	Name       string        `json:"name"`
	Retention  time.Duration `json:"retention_ns,omitempty"`
	MaxPending int64         `json:"max_pending,omitempty"`
	MaxHops    int           `json:"max_hops,omitempty"`
	// Answers is true if a handler replies to the name's tasks, or consumes them.
	Answers bool `json:"answers,omitempty"`
	// IgnoresCorrections is true if a worker does the name's tasks, and no handler reads corrections.
	IgnoresCorrections bool `json:"ignores_corrections,omitempty"`
	// Jobs is how many tasks those handlers work on at once. Unable is true while they cannot begin any.
	Jobs   int  `json:"jobs,omitempty"`
	Unable bool `json:"unable,omitempty"`
	// Agent is true if the holder was an agent's MCP server.
	Agent bool `json:"agent,omitempty"`
	// RunsCommand is true if the holder ran a program, as "up -- COMMAND" does.
	RunsCommand bool `json:"runs_command,omitempty"`
	// StartCommand is a shell line that starts the daemon with the handlers that it last had, if there is one.
	StartCommand string `json:"start_command,omitempty"`
	// Borrowed is true if only commands have held the name, and never a daemon.
	Borrowed bool `json:"borrowed,omitempty"`
}

// Settings returns what was last saved for name.
func (d Dir) Settings(name string) Settings {
	s := readSettings(d.State(name, settingsFile))
	if name == Shell && s.Name == "" && d.LastCwd(name) == "" {
		return Settings{Name: Shell, Borrowed: true}
	}
	return s
}

func readSettings(path string) (s Settings) {
	if data, err := os.ReadFile(path); err == nil {
		_ = json.Unmarshal(data, &s) // damage leaves the defaults
	}
	return s
}

// SaveSettings saves s, which makes s.Name a known name. It writes nothing if the settings are unchanged.
func (d Dir) SaveSettings(s Settings) error {
	if d.Settings(s.Name) == s {
		return nil
	}
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return d.WriteState(s.Name, settingsFile, append(data, '\n'))
}

// Known reports whether a daemon or command of ours has ever held name. Mail for
// such a name can be stored while it is down.
func (d Dir) Known(name string) bool {
	return name == Shell || durable.Exists(d.State(name, settingsFile)) || durable.Exists(d.State(name, cwdFile))
}

// KnownNames returns the known names, in the order of [Dir.Peers].
func (d Dir) KnownNames() []string {
	names := d.InboxNames()
	for _, s := range d.stems(stateSuffix) {
		names = append(names, cmp.Or(readSettings(d.join(s+stateSuffix+"/"+settingsFile)).Name, decode(s)))
	}
	slices.SortFunc(names, compareNames)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !d.Known(name) })
}

// Locked reports whether name has a lock file. That is so while one of our processes holds the name, and after
// such a process was killed.
func (d Dir) Locked(name string) bool { return durable.Exists(d.join(stem(name) + lockSuffix)) }

// ErrUnknown returns the error for a name that is not known.
func (d Dir) ErrUnknown(name string) error {
	if near, ok := d.Nearest(name); ok {
		return fmt.Errorf("the name %q is not known; did you mean %q?", name, near)
	}
	return fmt.Errorf("the name %q is not known, since it has never run here; see: %s", name, d.Command("list", "--down"))
}

// AwaitStart polls appeared for up to half a second, and reports whether it became true. Callers use it before
// they reject an unknown name, because a script may have only just started that name's daemon.
func AwaitStart(appeared func() bool) bool {
	for range retry.For(500*time.Millisecond, 5*time.Millisecond) {
		if appeared() {
			return true
		}
	}
	return false
}

// StartCommand returns a shell line that starts the daemon of name. The line repeats the daemon's last start if
// that is known.
func (d Dir) StartCommand(name string) string {
	return cmp.Or(d.Settings(name).StartCommand, d.Command("up", "--name", name))
}
