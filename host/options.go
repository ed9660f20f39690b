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

// Options configure a daemon. The zero value gives the daemon that "xfer-adapterd up" would run, but
// without the built-in plugins.
type Options struct {
	// Dir is the xfer directory: by default XFER_DIR, else ~/.pi/xfer.
	Dir string
	// Name and Host override the values in the config file. If no name is set in either place, it comes from the
	// working directory. The default host is "generic".
	Name, Host string
	// ConfigFile is the path of the config file. The default is xfer/adapterd.toml under XDG_CONFIG_HOME, if that
	// file exists. Every daemon reads the default file, so its handlers run only in the daemon whose name the file
	// sets. If the file sets no name, its handlers run unless Agent, RunsCommand or Worker is set.
	ConfigFile string
	// Builtins are the plugins that a config file can name with one word.
	Builtins map[string]Builtin

	// Worker, if set, is a handler that runs in addition to those in the config file.
	Worker *Worker

	// OnHandoff, if set, is a shell line to run once for each Handoff.
	OnHandoff string
	// OnHandoffOutput, if set, receives the stdout and stderr of OnHandoff. By default they
	// go to this process's own.
	OnHandoffOutput *os.File
	// Once makes Run return when one Handoff has been stored and handled.
	Once bool
	// Agent is true if the name belongs to an agent. Commands that run outside that agent then never use the name by
	// default, and the agent's waits end when a new task arrives.
	Agent bool
	// RunsCommand is true if the daemon holds the name for a program that it runs, as "up -- COMMAND" does.
	RunsCommand bool
	// Stop, if set, is called when the user runs "xfer-adapterd down". It should cancel the context that was passed
	// to Run. If Stop is nil, the daemon refuses that command.
	Stop func()
	// StartCommand is a shell line that starts this daemon again. Messages show it when the daemon is down.
	StartCommand string
	// OtherEnvironment tells [CheckConfig] that the daemon will have environment variables that this process lacks.
	// CheckConfig then does not start a plugin that needs one of the missing variables.
	OtherEnvironment bool
	// Version is what "xfer-adapterd status" shows.
	Version string
	// Mesh, if set, puts the name on the Mesh too.
	Mesh *MeshOptions
	// Logger receives the daemon's log. If it is nil, nothing is logged. Documents are never logged.
	Logger hclog.Logger
}

// A Worker defines a handler by the flags --run, --agent, --git, --setup, --check, --jobs, --timeout and
// --permissions of "xfer-adapterd up". It needs the built-in plugins.
type Worker = config.Worker

// A Builtin is a plugin that is compiled into the program. It runs in a process
// of its own, like any other.
type Builtin struct {
	// Command starts a process that calls [sdk.Serve] with New's result.
	Command []string
	// New returns the plugin. The daemon also calls New in its own process to check a handler's config
	// table, so the plugin's Configure must have no side effects. An error from Configure rejects the whole
	// config file, unless [sdk.RetryAfter] marks it as a problem in the environment, such as a missing
	// program. In that case only that handler waits.
	New func() sdk.Handler
}

// MeshOptions choose the Mesh engine. File is the path of pi-xfer's mesh.config.json, and is not read if Engine is
// set. The other fields override the values in that file.
type MeshOptions struct {
	File, Engine, Namespace, Token, Pool string
}

// A setup holds the Options with their defaults resolved, and the checked config.
type setup struct {
	options Options
	log     hclog.Logger
	dir     registry.Dir
	cwd     string
	name    string
	config  *config.Config
	worker  *config.Handler // the handler that options.Worker defines, or nil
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

// ResolveName returns the name that [Open] would claim. It returns an error if the name or
// the config file is invalid.
func ResolveName(options Options) (string, error) {
	s, err := load(options)
	return s.name, err
}
