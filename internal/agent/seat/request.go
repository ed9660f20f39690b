package seat

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/hosts"
	"github.com/xferadapterd/xfer-adapterd/internal/handoff"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
)

// A Request identifies the agent that wants a name. Make one with [ForHook] or [ForServer].
type Request struct {
	Dir  registry.Dir
	Host *hosts.Host
	// Process is the agent host's process, and Cwd is the agent's project directory.
	Process identity.Process
	Cwd     string
	Session string // "" if not known

	flag, env        string // --name and XFER_NAME
	resumed, cleared bool   // as in [hosts.Event]
	// server is this process, if it is an MCP server, and outer is as in [Seat].
	server, outer identity.Process
	// via is the process that started this hook, if that was a child of the host and not the host itself.
	via identity.Process
}

func newRequest(dir registry.Dir, host *hosts.Host, flag, project, session string) Request {
	if !filepath.IsAbs(project) {
		cwd, _ := os.Getwd() // This fails if the agent's worktree has been removed.
		project = cmp.Or(cwd, os.Getenv("PWD"))
	}
	return Request{Dir: dir, Host: host, Process: identity.Launcher(), Cwd: project, Session: session, flag: flag, env: identity.Given("")}
}

// ForHook returns the Request of the agent whose host started this process as a hook for e. flag is the hook's
// --name, if any.
func ForHook(dir registry.Dir, flag string, e hosts.Event) Request {
	r := newRequest(dir, e.Host, flag, e.Dir, e.Session)
	r.resumed, r.cleared = e.Resumed, e.Cleared
	if e.ByChild {
		r.via, r.Process = r.Process, r.Process.Launcher()
	}
	return r
}

// ForServer returns the Request of the agent whose host started this process as its MCP server.
func ForServer(dir registry.Dir, flag string, host *hosts.Host) Request {
	r := newRequest(dir, host, flag, os.Getenv(host.ServerProject), os.Getenv(host.ServerSession))
	if r.server = identity.ThisProcess(); r.Process.PassesOn() {
		r.outer = r.Process.Launcher()
	}
	return r
}

func (r Request) given() string { return cmp.Or(r.flag, r.env) }

func (r Request) isServer() bool { return r.server.PID != 0 }

// HostLives reports whether the host still runs.
func (r Request) HostLives() bool {
	return r.Process.Alive() && (r.outer.PID == 0 || r.outer.Alive()) && (r.via.PID == 0 || r.via.Alive())
}

// Headless reports whether the agent must not be woken; see [hosts.Host].
func (r Request) Headless() bool {
	args, _ := r.Process.Invocation()
	return r.Host.Headless != nil && r.Host.Headless(args)
}

// Facts returns the agent in the form that its host's functions take.
func (r Request) Facts() hosts.Agent {
	home, _ := os.UserHomeDir() // Without one, the host's files are not found.
	return hosts.Agent{PID: r.Process.PID, Session: r.Session, User: hosts.User{Home: home, Environ: os.Environ()}}
}

// sameHost reports whether s is an occupied seat of r's host process, and agrees with any name that r asks for.
func (r Request) sameHost(s *Seat) bool {
	ours := r.Process == s.Hooks || r.Process == s.Tools
	return ours && r.Process.PID != 0 && r.asksAs(s) && s.Occupied()
}

// asksAs reports whether the name that r asks for agrees with s. A request for no particular name agrees with
// every seat, because a host may pass XFER_NAME to its hooks but not to its MCP server.
func (r Request) asksAs(s *Seat) bool {
	return r.given() == "" || r.given() == s.Asked || r.given() == s.Name
}

func (r Request) inProject(s *Seat) bool {
	return s.Project == r.Cwd || identity.Within(s.Project, r.Cwd) && identity.Within(r.Cwd, s.Project)
}

// owns reports whether s is the seat of r's agent.
func (r Request) owns(s *Seat) bool {
	switch r.Host.Scope {
	case hosts.PerProject:
		return r.sameHost(s) && (r.Session != "" && s.Session == r.Session || r.inProject(s))
	case hosts.PerSession:
		if r.Session == "" {
			return r.sameHost(s) && r.inProject(s) && (!r.isServer() || s.Server == r.server || s.Server.PID == 0)
		}
		return s.Session == r.Session && r.sameHost(s)
	}
	return r.sameHost(s)
}

func first(seats []*Seat, ok func(*Seat) bool) *Seat {
	if i := slices.IndexFunc(seats, ok); i >= 0 {
		return seats[i]
	}
	return nil
}

// Find returns the agent's seat, or nil if it has none yet.
func (r Request) Find() *Seat {
	// Try the likeliest name first, so that most hooks need not read every seat.
	if s := Of(r.Dir, cmp.Or(r.given(), registry.DefaultName(r.Cwd))); s != nil && r.owns(s) {
		return s
	}
	return first(All(r.Dir), r.owns)
}

// recorded reports whether s already holds everything that r knows, so that s need not be saved again.
func (r Request) recorded(s *Seat) bool {
	if r.isServer() {
		return s.Server == r.server && (r.Session == "" || s.Session != "")
	}
	return s.Hooks == r.Process && (r.Session == "" || s.Session == r.Session)
}

// Sit returns the agent's seat. If the agent has none or the seat is out of date, Sit takes the lock on all seats,
// assigns a name if needed, and saves the seat.
//
// For an MCP server, the error wraps [registry.ErrInUse] if another agent has the name given with --name. A hook
// gets a guest seat in that case. The error is [ErrForHandler] for an agent that gets no name.
func (r Request) Sit() (*Seat, error) {
	if s := r.Find(); s != nil && r.recorded(s) {
		return s, nil
	}
	if r.ForHandler() {
		return nil, ErrForHandler
	}
	held, err := lock(r.Dir)
	if err != nil {
		return nil, err
	}
	defer held.Unlock()
	seats := All(r.Dir)
	s := cmp.Or(first(seats, r.owns), r.waiting(seats))
	if former := r.former(seats, s); former != nil {
		s, err = r.move(s, former)
	} else if s == nil {
		s, err = r.choose(seats)
	}
	if err != nil || s.Guest {
		return s, err
	}
	err = r.record(s, seats)
	if s.unsaved = err != nil; s.unsaved && !s.Chosen {
		return nil, err
	}
	return s, nil
}

// waiting returns a seat that the agent's hooks or its MCP server took earlier, when there was no way yet to tell
// that the seat is r's too. It returns nil if there is no such seat.
func (r Request) waiting(seats []*Seat) *Seat {
	if r.Host.Scope == hosts.PerSession {
		unbound := func(s *Seat) bool { return s.Session == "" && r.sameHost(s) && r.inProject(s) }
		had := func(s *Seat) bool { return unbound(s) && slices.Contains(s.Sessions, r.Session) }
		if s := cmp.Or(first(seats, had), first(seats, unbound)); s != nil {
			return s
		}
	}
	return first(seats, func(s *Seat) bool {
		vacant, launched := !s.Hooks.Alive(), s.Outer == r.Process
		if r.isServer() {
			vacant, launched = !s.Server.Alive(), r.outer.PID != 0 && s.Hooks == r.outer
		}
		split := r.Host.Split && s.Host == r.Host.Name && r.inProject(s)
		return vacant && (launched || split || r.flag == s.Name) && r.asksAs(s) && s.Occupied() && !r.sameHost(s)
	})
}

// former returns an earlier seat that the agent should return to, or nil. That is the seat that its resumed
// session had, or the seat that the agent had before its chat was cleared. s is the agent's current seat, and may
// be nil.
func (r Request) former(seats []*Seat, s *Seat) *Seat {
	// Once a hook has run, the agent may have been told its name.
	unprompted := s == nil || s.Hooks.PID == 0 && (!r.isServer() || s.Session == "" || s.Server == r.server)
	if r.Session == "" || s != nil && (s.Chosen || !unprompted && !r.resumed) {
		return nil
	}
	had := first(seats, func(old *Seat) bool { return slices.Contains(old.Sessions, r.Session) })
	if had != nil && had != s && (s != nil || !r.hasOffer(seats)) && r.check(had.Name, seats) == nil {
		return had
	}
	if r.Host.Scope != hosts.PerSession || r.isServer() || !unprompted || !r.cleared && !r.isAlone() {
		return nil
	}
	// The host does not say which chat was cleared, so take over a seat only if there is exactly one candidate.
	others := slices.DeleteFunc(slices.Clone(seats), func(other *Seat) bool {
		return other == s || !r.sameHost(other) || !r.inProject(other) || !r.cleared && other.Hooks.PID == 0
	})
	if len(others) != 1 {
		return nil
	}
	return others[0]
}

// move moves the agent into the seat to, and vacates its current seat, from, which may be nil.
func (r Request) move(from, to *Seat) (*Seat, error) {
	if !to.Occupied() {
		var err error
		if to, err = r.take(to.Name); err != nil {
			return nil, err
		}
	}
	if from == nil {
		return to, nil
	}
	to.Hooks, to.Tools, to.Outer, to.Server = from.Hooks, from.Tools, from.Outer, from.Server
	return to, vacate(r.Dir, from)
}

// record updates s with what r knows, attaches the host process to the name, and saves s.
func (r Request) record(s *Seat, seats []*Seat) error {
	if r.isServer() {
		s.Tools, s.Outer, s.Server = r.Process, r.outer, r.server
	} else {
		s.Hooks = r.Process
	}
	if r.Host != hosts.Generic || s.Host == "" {
		s.Host, s.Shared, s.Variable = r.Host.Name, r.Host.Scope != hosts.PerProcess, r.Host.ShellSession
	}
	// An MCP server's environment keeps the id of the session in which the server started, so it must not
	// overwrite a session that is already recorded.
	if r.Session != "" && (!r.isServer() || s.Session == "") {
		s.begin(r.Session)
		for _, other := range seats {
			if other.Name != s.Name && other.Session != r.Session && slices.Contains(other.Sessions, r.Session) {
				other.forget(r.Session)
				_ = save(r.Dir, other) // at worst, the session is later resumed under that name
			}
		}
	}
	if err := r.attach(s); err != nil {
		return err
	}
	return save(r.Dir, s)
}

// attach attaches the host process to s.Name, so that commands in the agent's shell send under that name. It
// prefers the process that starts the hooks to the one that starts the MCP server, because the shell is more
// likely to descend from the former.
func (r Request) attach(s *Seat) error {
	if s.process() != r.Process {
		return nil
	}
	if s.Tools != r.Process {
		if err := identity.Release(r.Dir, s.Name, s.Tools); err != nil {
			return err
		}
	}
	if _, attached := identity.Attached(r.Dir, s.Name); attached || !s.Shared && r.proves(s.Name) {
		return nil
	}
	err := identity.Reserve(r.Dir, s.Name, r.Process)
	if errors.As(err, new(*handoff.Refusal)) { // For example, the host is pid 1. Its MCP tools still work.
		return nil
	}
	return err
}

// Leave vacates the seat of a session that has ended. It does nothing unless the host gives each session a seat of
// its own.
func (r Request) Leave() error {
	if r.Host.Scope != hosts.PerSession || r.Session == "" || r.isAlone() {
		return nil
	}
	if r.Find() == nil {
		return nil
	}
	held, err := lock(r.Dir)
	if err != nil {
		return err
	}
	defer held.Unlock()
	for _, s := range All(r.Dir) {
		if r.owns(s) {
			err = errors.Join(err, vacate(r.Dir, s))
		}
	}
	return err
}

// Knows reports whether r.Session is the current or an earlier session of one of the host's occupied seats.
func (r Request) Knows() bool {
	return first(All(r.Dir), func(s *Seat) bool {
		return s.Session != "" && slices.Contains(s.Sessions, r.Session) && r.sameHost(s)
	}) != nil
}

// pollEvery is the interval for polling conditions whose changes produce no event.
const pollEvery = 500 * time.Millisecond

// While returns a context that is cancelled soon after holds returns false. It polls holds in a goroutine.
func While(ctx context.Context, holds func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for ctx.Err() == nil && holds() {
			time.Sleep(pollEvery)
		}
	}()
	return ctx, cancel
}

// isAlone reports whether the host's process runs only one chat at a time.
func (r Request) isAlone() bool {
	args, _ := r.Process.Invocation()
	return r.Host.Alone(args)
}
