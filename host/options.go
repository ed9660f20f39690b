package host

import (
	"os"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/xferadapterd/xfer-adapterd/internal/config"
	"github.com/xferadapterd/xfer-adapterd/internal/identity"
	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/internal/registry"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// Options say which daemon to run. The zero value runs the one that
// "xfer-adapterd up" would, without the built-in plugins.
type Options struct {
	// Dir is the xfer directory: by default XFER_DIR, else ~/.pi/xfer.
	Dir string
	// Name and Host override the config file's. With neither, the name comes
	// from the working directory, and the host is "generic".
	Name, Host string
	// ConfigFile is by default xfer/adapterd.toml under XDG_CONFIG_HOME, if
	// that exists. Every daemon reads that file, so its handlers run only for the
	// name that it gives. If it gives none, they run unless Agent, RunsCommand or Worker is set.
	ConfigFile string
	// Builtins are the plugins that a config file can name with one word.
	Builtins map[string]Builtin

	// Worker, if set, is a handler besides those of the config file.
	Worker *Worker

	// OnHandoff, if set, is a shell line to run once for each Handoff.
	OnHandoff string
	// OnHandoffOutput takes its stdout and stderr, in place of this process's.
	OnHandoffOutput *os.File
	// Once makes Run return when one Handoff has been stored and handled.
	Once bool
	// Agent says that the name is an agent's. Commands from outside that agent
	// then never choose the name unasked, and its waits end when a task arrives.
	Agent bool
	// RunsCommand says that the daemon holds the name for a program that it runs,
	// as "up -- COMMAND" does.
	RunsCommand bool
	// Stop, if set, is called by "xfer-adapterd down", and should end the context
	// of Run. Without it, down is refused.
	Stop func()
	// StartCommand is a shell line that starts this daemon again. Messages show it when the daemon is down.
	StartCommand string
	// OtherEnvironment tells [CheckConfig] that the daemon will have variables that this
	// process lacks. A plugin that is given one of those is then not started.
	OtherEnvironment bool
	// Version is what "xfer-adapterd status" shows.
	Version string
	// Mesh, if set, puts the name on the Mesh too.
	Mesh *MeshOptions
	// Logger is nil to log nothing. Documents are never logged.
	Logger hclog.Logger
}

// A Worker is what the flags --run, --agent, --git, --setup, --check, --jobs, --timeout
// and --permissions of "xfer-adapterd up" say. It needs the built-in plugins.
type Worker = config.Worker

// A Builtin is a plugin that is compiled into the program. It runs in a process
// of its own, like any other.
type Builtin struct {
	// Command starts a process that calls [sdk.Serve] with New's result.
	Command []string
	// New is also called in the daemon, only to check a handler's config
	// table, so Configure must have no side effects. Its error rejects the
	// config file, unless [sdk.RetryAfter] marks it as a fault of the
	// surroundings, such as a missing program: then only that handler waits.
	New func() sdk.Handler
}

// MeshOptions say which engine to use. File is pi-xfer's mesh.config.json, and
// is not read if Engine is set. The other fields override it.
type MeshOptions struct {
	File, Engine, Namespace, Token, Pool string
}

// A setup is Options with the defaults worked out and the config checked.
type setup struct {
	options Options
	log     hclog.Logger
	dir     registry.Dir
	cwd     string
	name    string
	config  *config.Config
	worker  *config.Handler // that of options.Worker
}

func load(options Options) (s setup, err error) {
	s.options, s.log = options, options.Logger
	if s.log == nil {
		s.log = hclog.NewNullLogger()
	}
	if s.dir, err = registry.Locate(options.Dir); err != nil {
		return s, err
	}
	if s.cwd, err = os.Getwd(); err != nil {
		return s, err
	}
	if s.config, err = config.Load(options.ConfigFile); err != nil {
		return s, err
	}
	s.name = identity.NameToHold(options.Name, s.config.Name, s.cwd)
	if err := registry.CheckName(s.name); err != nil {
		return s, err
	}
	if options.Worker != nil {
		h, err := options.Worker.Handler(s.cwd)
		if s.worker = &h; err != nil {
			return s, err
		}
	}
	return s, s.checkBuiltins(s.config)
}

func (s *setup) loadConfig() (*config.Config, error) {
	c, err := config.Load(s.options.ConfigFile)
	if err != nil {
		return nil, err
	}
	return c, s.checkBuiltins(c)
}

// runsFile reports whether the handlers of c are meant for this daemon.
func (s *setup) runsFile(c *config.Config) bool {
	plain := !s.options.Agent && !s.options.RunsCommand && s.worker == nil
	return s.options.ConfigFile != "" || c.Name == s.name || (c.Name == "" && plain)
}

// ownHandlers returns the handlers that this daemon runs, given the file c.
func (s *setup) ownHandlers(c *config.Config) (handlers []config.Handler) {
	if s.runsFile(c) {
		handlers = slices.Clone(c.Handlers)
	} else if len(c.Handlers) > 0 {
		s.log.Info("the handlers of the default config file are not for this name; to run them, give the file with --config", "file", inert.Line(c.Path))
	}
	if s.worker != nil {
		handlers = append(handlers, *s.worker)
	}
	return handlers
}

// ResolveName returns the name that [Open] would claim, or the fault in the
// name or the config file that would stop it.
func ResolveName(options Options) (string, error) {
	s, err := load(options)
	return s.name, err
}
