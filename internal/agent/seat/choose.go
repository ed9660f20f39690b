package seat

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/durable"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/identity/activity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

const maxSuffix = 100

// choose picks a name for an agent that has none. It takes the first free name from [Request.offers]. Failing
// that, it takes [Request.firstChoice], with a numeric suffix if that name is not available.
func (r Request) choose(seats []*Seat) (*Seat, error) {
	for _, name := range r.offers() {
		err := r.check(name, seats)
		if err == nil {
			s, err := r.take(name)
			if err == nil {
				s.Chosen = true
			}
			return s, err
		}
		switch inUse := errors.Is(err, registry.ErrInUse); {
		case inUse && (name != r.flag || r.inherits(name)):
		case inUse && !r.isServer():
			return &Seat{Name: name, Guest: true}, nil
		default:
			return nil, err
		}
	}
	child := first(seats, func(s *Seat) bool { return s.process() != r.Process && r.descendsFrom(s) }) != nil || handlerOf() != ""
	base := r.firstChoice()
	for n := 1; ; n++ {
		name := base
		if n > 1 {
			name = registry.Suffixed(base, n)
		}
		err := r.check(name, seats)
		// Pending mail is meant for an agent that the user starts in the name's own project. Skip the name if an
		// agent or a handler started this agent, or if the name belongs to another project.
		if err == nil && (child || r.isOtherProjects(name)) && hasMail(r.Dir, name) {
			err = errInUse(name)
		}
		if err == nil {
			return r.take(name)
		}
		if !errors.Is(err, registry.ErrInUse) || n == maxSuffix {
			return nil, err
		}
	}
}

// offers returns the names that the user has set aside for this agent. That is --name alone, if it was given.
// Otherwise it is XFER_NAME, followed by the names that this process can prove through an ancestor.
func (r Request) offers() (names []string) {
	if r.flag != "" {
		return []string{r.flag}
	}
	// A process that runs several agents keeps the environment of the first terminal that started it. So its
	// XFER_NAME does not apply to an agent in another project.
	if s := Of(r.Dir, r.env); r.env != "" && (s == nil || !s.Shared || s.process() != r.Process || r.inProject(s)) {
		names = append(names, r.env)
	}
	for _, p := range identity.Whoami(r.Dir) {
		if p.PID != os.Getpid() {
			names = append(names, p.Name)
		}
	}
	return names
}

func (r Request) hasOffer(seats []*Seat) bool {
	return r.flag != "" || slices.ContainsFunc(r.offers(), func(name string) bool { return r.check(name, seats) == nil })
}

// inherits reports whether r's agent inherited name from the agent or daemon that holds it. If not, the user gave
// the same name to two agents.
func (r Request) inherits(name string) bool {
	s := Of(r.Dir, name)
	return s != nil && r.descendsFrom(s) || handlerOf() == name
}

func (r Request) descendsFrom(s *Seat) bool {
	return s.Occupied() && slices.Contains(identity.Ancestors(), s.process())
}

// proves reports whether this process can already prove name through one of its ancestors.
func (r Request) proves(name string) bool {
	return slices.ContainsFunc(identity.Whoami(r.Dir), func(p identity.Proof) bool { return p.Name == name && p.PID != os.Getpid() })
}

// ErrForHandler is the error for an agent that gets no name. See [Request.ForHandler].
var ErrForHandler = errors.New("an agent that a handler starts has no name of its own")

// ForHandler reports whether a handler started the agent to do the handler's own work. Such an agent gets no name,
// because nothing would answer tasks sent to that name. A handler's command can still give an agent a name by
// setting XFER_NAME.
func (r Request) ForHandler() bool {
	daemon := handlerOf()
	return daemon != "" && (r.env == "" || r.env == daemon)
}

// handlerOf returns the name of the daemon whose handler this process descends from, or "" if there is none. A
// process in between may have changed the environment, so the value in the topmost ancestor wins.
func handlerOf() (name string) {
	note := func(env []string) {
		for _, mark := range []string{"XFER_PLUGIN_COOKIE", "XFER_HANDLER", "XFER_HANDOFF_ID"} {
			if argv.Getenv(env, mark) != "" {
				name = cmp.Or(argv.Getenv(env, "XFER_NAME"), name)
			}
		}
	}
	note(os.Environ())
	for _, p := range identity.Ancestors() {
		_, env := p.Invocation()
		note(env)
	}
	return name
}

// firstChoice returns the preferred name, to which choose adds a suffix if the name is not available.
func (r Request) firstChoice() string {
	if r.flag != "" {
		return r.flag
	}
	if c, err := config.Load(""); err == nil && c.Name != "" { // The daemon reports an invalid config file.
		return c.Name
	}
	return registry.DefaultName(r.Cwd)
}

// ConfigFor returns the config file for the daemon of name, which is normally file. It returns [os.DevNull]
// instead if file is written for one particular name and this agent has had to take a different name.
func (r Request) ConfigFor(name, file string) string {
	if c, err := config.Load(file); err == nil && c.Name != "" && c.Name != name && name != cmp.Or(r.given(), r.firstChoice()) {
		return os.DevNull
	}
	return file
}

func errInUse(name string) error {
	return fmt.Errorf("the name %q is %w by another agent; choose another with --name, or give none", name, registry.ErrInUse)
}

// check returns an error unless r's agent can take name.
func (r Request) check(name string, seats []*Seat) error {
	if err := cmp.Or(registry.CheckName(name), r.Dir.CheckSocket(name)); err != nil {
		return err
	}
	last := cmp.Or(first(seats, func(s *Seat) bool { return s.Name == name }), new(Seat))
	if last.Occupied() {
		return errInUse(name)
	}
	if a, ok := identity.Attached(r.Dir, name); ok && a.PID != last.Hooks.PID && a.PID != last.Tools.PID {
		if !r.proves(name) && a.PID != r.Process.PID {
			return errInUse(name)
		}
	}
	if last.Tools != r.Process && served(r.Dir, name) {
		return errInUse(name)
	}
	if !registry.IsDead(r.Dir.Probe(name)) && (!r.Dir.Metadata(name).Can(registry.CanControl) || handlerOf() == name) {
		return errInUse(name)
	}
	return nil
}

// take returns a new, unsaved seat for name, which must have passed check. It clears the attachment and the
// activity of the name's previous agent.
func (r Request) take(name string) (*Seat, error) {
	last := cmp.Or(Of(r.Dir, name), new(Seat))
	s := &Seat{Name: name, Repository: repositoryOf(r.Cwd), Chat: identity.Chat{Asked: r.given(), Project: r.Cwd, Sessions: last.Sessions}}
	return s, errors.Join(identity.Release(r.Dir, name, last.Hooks, last.Tools), activity.Clear(r.Dir, name))
}

// serverLock returns the file that an MCP server locks while it serves name.
func serverLock(dir registry.Dir, name string) string { return dir.State(name, "mcp.lock") }

// served reports whether an MCP server is serving name. It waits up to 5 seconds for the server's lock, because a
// server whose host has just ended needs a moment to exit. This lets a restarted agent keep its name.
func served(dir registry.Dir, name string) bool {
	for range retry.For(5*time.Second, 20*time.Millisecond) {
		lock, err := durable.TryLock(serverLock(dir, name))
		if err == nil {
			lock.Unlock()
		}
		if !errors.Is(err, durable.ErrLocked) {
			return false
		}
	}
	return true
}
